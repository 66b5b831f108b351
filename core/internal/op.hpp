// The record that defines an op. docs/internals/adding_an_op.md shows how to add one.
#pragma once
#include <spool/core/tensor.hpp>

#include <array>
#include <span>

#include "core/internal/attrs.hpp"
#include "core/internal/block_cache.hpp"
#include "core/internal/fail.hpp"
#include "core/internal/kernel.hpp"
#include "core/internal/operand.hpp"

namespace spool::detail {

struct Op;
class Backward;

/// Limits of an op with a kernel. A composed op has none.
inline constexpr size_t max_inputs = 12;
inline constexpr size_t max_results = 6;

using TensorList = CachedVector<Tensor>;

/// The tensors given to an op, without copying a handle. An undefined one is an absent optional input.
class Inputs {
 public:
  struct Reference {
    Reference(const Tensor& referred) : tensor(&referred) {}
    const Tensor* tensor;
  };
  Inputs(const std::initializer_list<Reference>& list) : references_(std::data(list)), size_(list.size()) {}
  template <class Allocator>
  Inputs(const std::vector<Tensor, Allocator>& list) : tensors_(list.data()), size_(list.size()) {}
  Inputs(const Tensor* tensors, size_t size) : tensors_(tensors), size_(size) {}

  size_t size() const { return size_; }
  const Tensor& operator[](size_t i) const {
    return references_ != nullptr ? *references_[i].tensor : tensors_[i];
  }

 private:
  const Reference* references_ = nullptr;
  const Tensor* tensors_ = nullptr;
  size_t size_;
};

/// One use of an op, without its values.
struct Call {
  bool has(size_t i) const { return i < inputs.size() && inputs[i] != nullptr; }
  const Operand& in(size_t i) const { return *inputs[i]; }
  const Operand& out(size_t i = 0) const { return *results[i]; }
  const char* name() const;

  const Op& op;
  const Attrs& attrs;
  std::span<const Operand* const> inputs;
  std::span<const Operand* const> results;  ///< Empty during Op::check.
};

/// What Op::check declares. New results are row-major.
class ResultTypes {
 public:
  ResultTypes() {}  // NOLINT: only the first size_ entries are ever read
  void add(const Shape& shape, DType dtype) { new (&types_[size_++]) Operand(shape, dtype); }
  size_t size() const { return size_; }
  const Operand& operator[](size_t i) const { return types_[i]; }

 private:
  size_t size_ = 0;
  union {
    Operand types_[max_results];
  };
};

/// A mask with these bits set, as in `.saves_inputs = bits(0, 2)`.
template <class... Index>
constexpr uint32_t bits(Index... index) {
  return ((uint32_t{1} << index) | ...);
}
inline constexpr uint32_t all_bits = ~uint32_t{0};

/// An op gives a kernel (`check` and `choose`), a decomposition, or both; or else it is a `view`.
struct Op {
  const char* name = nullptr;

  /// Refuses bad shapes and dtypes, and declares the results.
  void (*check)(const Call&, ResultTypes&) = nullptr;
  /// Picks the CPU kernel. Skipped if there are results and all are empty.
  void (*choose)(const Call&, Kernel&) = nullptr;
  /// Set by an elementwise op, which a plan may then fuse with its neighbours. See
  /// ops/internal/elementwise.hpp.
  BlockFn (*block)(const Call&) = nullptr;
  /// Computes the results by calling other ops. If there is a backward rule, those record no history. Beside
  /// a kernel, it serves targets that lack one, and gives the gradients if there is no rule.
  TensorList (*decompose)(Inputs, const Attrs&) = nullptr;
  /// Describes another look at the first input's storage, and may move `offset` (in elements) forward.
  Operand (*view)(const Operand&, const Attrs&, int64_t& offset) = nullptr;

  /// Calls ops to turn the results' gradients into the inputs'. Without it or a decomposition, they have
  /// none.
  void (*backward)(Backward&) = nullptr;
  uint32_t saves_inputs = 0;   ///< Which inputs the rule reads. Bit 31 stands for all later ones too.
  uint32_t saves_results = 0;  ///< Which results it reads.
  /// Results without a gradient although they are floating, such as statistics saved for the rule.
  uint32_t auxiliary_results = 0;

  /// The first `updates` results are the first inputs, changed in place; `check` declares them like any
  /// other. Such an op has no backward rule.
  uint32_t updates = 0;
  /// The kernel takes any strides. Otherwise apply() hands it contiguous copies.
  bool strided = false;
  /// The op takes f16 and bf16 as they are. Otherwise apply() computes them through f32.
  bool keeps_half = false;
  /// A composed op takes sparse inputs, and its rule takes sparse gradients. Otherwise apply() refuses the
  /// first and the tape makes the second dense.
  bool sparse = false;
  /// The rule takes sparse gradients although the op's inputs are dense.
  bool takes_sparse_grad = false;
  /// The kernel may return a Fault. It then has written to none of its inputs.
  bool can_fail = false;
  /// The kernel acts outside its results, so a plan never drops, merges or reorders it with another such.
  bool has_effects = false;
  /// The settings hold for any size of an input's first dim, so a plan may check and choose again when the
  /// stored entries of a sparse tensor, or a list of ids, have another length.
  bool any_length = false;
  /// The saved result only stands in for the input, so a write into it gets the rule a copy, and no error.
  bool result_may_change = false;
  /// The results cannot hold a NaN or an infinity, so skip_nonfinite looks at the first input.
  bool hides_nonfinite = false;
  /// An optimizer's update. skip_nonfinite has seen its gradient, and does not check what it writes.
  bool descends = false;
  /// The kernel runs a user's code, which may read any tensor of the closure.
  bool reads_closure = false;
};

inline const char* Call::name() const { return op.name; }

/// Each family lists its ops in one of these, so that the tests can find an op without a row.
class OpRegistration {
 public:
  OpRegistration(std::initializer_list<const Op*> ops);
  static const std::vector<const Op*>& all();
};

}  // namespace spool::detail
