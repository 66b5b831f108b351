// All that only a GPU can do. driver_gpu.cpp calls CUDA and cuBLAS; tests/cuda/driver_host.cpp stands in for
// them on the CPU, so that everything above can be tested anywhere. Callers hold a DeviceScope. Failures are
// thrown.
#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

struct CUstream_st;

namespace spool::detail::gpu {

/// Gives this thread the one stream, which nobody else may use while it is captured. It also makes Spool's
/// GPU the current one, and keeps Spool's calls from breaking what other code captures. The thread gets its
/// settings back.
class DeviceScope {
 public:
  DeviceScope() noexcept;
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  std::function<void()> restore_;
};

/// The least compute capability that the kernels were built for, as in 75.
int least_architecture();

namespace driver {

/// For DeviceScope. The result gives the thread its settings back.
std::function<void()> enter() noexcept;
/// Empty if there is a GPU to use.
std::string why_unavailable();
std::string device_name();
/// Everything is started on this stream, and so happens in order.
CUstream_st* stream();
void synchronize();
void launch(const void* kernel, int64_t blocks, int threads, void** arguments);

/// Aligned to 256 bytes. Null if the memory has run out.
std::byte* allocate(int64_t bytes);
/// Waits for the stream first.
void release(std::byte* memory) noexcept;
/// Both wait for the copy.
void upload(void* to, const void* from, int64_t bytes);
void download(void* to, const void* from, int64_t bytes);

/// A word of host memory that kernels can write.
std::shared_ptr<volatile int32_t> make_signal();
/// The signal's value, as soon as a kernel has made it other than 0.
int32_t await(const volatile int32_t& signal);

/// `count` products C = A B with the column-major matrices of BLAS. No size is 0.
struct Gemm {
  struct Factor {
    const float* data;
    bool transposed;
    int64_t leading;
    int64_t batch_stride;
  };
  int64_t m, n, k, count;
  Factor a, b;
  float* c;  ///< Contiguous.
  std::byte* workspace;
  int64_t workspace_bytes;
};
void multiply(const Gemm& gemm);

struct Task {
  std::function<void()> start;
  std::vector<size_t> after;  ///< Earlier tasks that must have ended. Others may run at the same time.
};
/// Records the kernels that the tasks start. The result starts them all again, as one CUDA graph.
std::function<void()> capture(const std::vector<Task>& tasks);

}  // namespace driver
}  // namespace spool::detail::gpu
