// The CPU in the place of a GPU, for tests. It is as unforgiving as the real driver may be.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/internal/fail.hpp"
#include "targets/cuda/driver.hpp"

namespace spool::detail::gpu::driver {

std::function<void()> enter() noexcept {
  return [] {};
}
std::string why_unavailable() { return {}; }
std::string device_name() { return "the CPU"; }
CUstream_st* stream() { return nullptr; }
void synchronize() {}

std::byte* allocate(int64_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 256, static_cast<size_t>(bytes)) != 0) return nullptr;
  // A huge number in every dtype, so that a read of what nobody wrote shows.
  return static_cast<std::byte*>(std::memset(memory, 0x7F, static_cast<size_t>(bytes)));
}

void release(std::byte* memory) noexcept { std::free(memory); }
void upload(void* to, const void* from, int64_t bytes) { std::memcpy(to, from, static_cast<size_t>(bytes)); }
void download(void* to, const void* from, int64_t bytes) { upload(to, from, bytes); }

std::shared_ptr<volatile int32_t> make_signal() { return std::make_shared<int32_t>(); }

int32_t await(const volatile int32_t& signal) {
  if (signal == 0) fail("cuda", "no kernel has given the signal");
  return signal;
}

void multiply(const Gemm& gemm) {
  if (std::min({gemm.m, gemm.n, gemm.k, gemm.count}) < 1 ||
      gemm.a.leading < (gemm.a.transposed ? gemm.k : gemm.m) ||
      gemm.b.leading < (gemm.b.transposed ? gemm.n : gemm.k)) {
    fail("cuda", "BLAS takes no leading dims {} and {} for {} x {} x {}", gemm.a.leading, gemm.b.leading,
         gemm.m, gemm.n, gemm.k);
  }
  std::memset(gemm.workspace, 0x7F, static_cast<size_t>(gemm.workspace_bytes));
  for (int64_t batch = 0; batch < gemm.count; ++batch) {
    const auto at = [batch](const Gemm::Factor& x, int64_t row, int64_t column) {
      return x.data[batch * x.batch_stride +
                    (x.transposed ? row * x.leading + column : column * x.leading + row)];
    };
    for (int64_t i = 0; i < gemm.m * gemm.n; ++i) {
      double total = 0;
      for (int64_t l = 0; l < gemm.k; ++l)
        total += double{at(gemm.a, i % gemm.m, l)} * at(gemm.b, l, i / gemm.m);
      gemm.c[batch * gemm.m * gemm.n + i] = static_cast<float>(total);
    }
  }
}

// Always takes the last task that is ready, so that a missing dependency changes the result.
std::function<void()> capture(const std::vector<Task>& tasks) {
  std::vector<std::function<void()>> order;
  std::vector<bool> done(tasks.size());
  const auto is_done = [&](size_t task) -> bool { return done[task]; };
  while (order.size() < tasks.size()) {
    size_t next = tasks.size() - 1;
    while (done[next] || !std::ranges::all_of(tasks[next].after, is_done)) --next;
    done[next] = true;
    order.push_back(tasks[next].start);
  }
  return [order] {
    for (const std::function<void()>& start : order) start();
  };
}

}  // namespace spool::detail::gpu::driver
