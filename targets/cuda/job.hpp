// One use of an op on the GPU, and the table that finds the function for it.
#pragma once
#include "core/internal/op.hpp"
#include "core/internal/storage.hpp"

namespace spool::detail::gpu {

/// What the checks have found so far. Each is a bit of Gate::closed_by.
enum Verdict : int32_t { passed = 1, not_finite = 2, failed = 4 };

/// In device memory. The fault's strings are the host's, and kernels only hand them on.
struct Status {
  Fault fault;
  int32_t verdict = passed;
};

/// The host does not wait for a check, so the kernels behind one look at its verdict themselves.
struct Gate {
  const Status* status = nullptr;
  int32_t closed_by = 0;
};

struct LaunchMode {
  Gate gate;
  bool measuring = false;  ///< Nothing is started, and no address is valid: a plan only wants the needs.
};

inline constexpr int64_t device_alignment = 256;
constexpr int64_t parts_of(int64_t count, int64_t part) { return (count + part - 1) / part; }

/// An op's function starts kernels, and never waits for one or reads a value, so a graph can capture it.
class Job : public LaunchMode {
 public:
  /// Without `buffers.scratch`, scratch comes from the allocator.
  Job(const Call& op_call, const Buffers& buffers, const LaunchMode& mode, Status* checks_status)
      : LaunchMode(mode), call(op_call), status(checks_status), buffers_(buffers) {}

  /// Null for an absent operand. These two refuse another dtype than T, as one without a kernel.
  template <class T>
  const T* in(size_t i) const {
    return static_cast<const T*>(of_dtype(call.has(i) ? call.inputs[i] : nullptr, dtype_of<T>(), input(i)));
  }
  template <class T>
  T* out(size_t i = 0) const {
    return static_cast<T*>(
        of_dtype(i < call.results.size() ? call.results[i] : nullptr, dtype_of<T>(), result(i)));
  }
  void* input(size_t i) const { return call.has(i) ? buffers_.inputs[i] : nullptr; }
  void* result(size_t i = 0) const { return i < call.results.size() ? buffers_.results[i] : nullptr; }

  /// Uninitialised, and the job's own until its kernels have ended.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(take_scratch(count * int64_t{sizeof(T)}));
  }

  const Call& call;
  Status* status;  ///< Where an op that can fail reports.
  int64_t scratch_bytes = 0;
  int64_t multiply_adds = 0;

 private:
  void* of_dtype(const Operand* operand, DType dtype, void* address) const;
  void* take_scratch(int64_t bytes);

  Buffers buffers_;
  std::vector<Ref<Storage>> allocated_;
};

using KernelFn = void (*)(Job& job);
using KernelRow = std::pair<const Op*, KernelFn>;
/// The rows of several families.
using KernelTable = std::vector<std::span<const KernelRow>>;

[[noreturn]] void refuse_op(const Op& op);
/// Null for an op that has none.
KernelFn find_kernel(const Op& op);
/// Refuses such an op.
KernelFn kernel_of(const Op& op);

// One for each file of kernels.
KernelTable pointwise_kernels();
KernelTable dense_kernels();
KernelTable indexed_kernels();

/// A Status that has passed.
Ref<Storage> make_status();
/// Waits for the device, gives the status as it was, and lets it start afresh.
Status take_status(Status* status);

}  // namespace spool::detail::gpu
