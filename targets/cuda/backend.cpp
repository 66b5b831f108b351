// Plugs the GPU into the core: memory, transfers and eager ops.
#include "core/internal/backend.hpp"

#include "targets/cuda/allocator.hpp"
#include "targets/cuda/driver.hpp"
#include "targets/cuda/job.hpp"
#include "targets/cuda/program.hpp"

namespace spool::detail::gpu {
namespace {

class CudaBackend final : public Backend {
 public:
  std::byte* allocate(int64_t bytes) override {
    const DeviceScope scope;
    return allocator.allocate(bytes);
  }
  void release(std::byte* memory, int64_t bytes) noexcept override {
    const DeviceScope scope;
    allocator.release(memory, bytes);
  }
  void upload(void* to, const void* from, int64_t bytes) override {
    const DeviceScope scope;
    if (bytes > 0) driver::upload(to, from, bytes);
  }
  void download(void* to, const void* from, int64_t bytes) override {
    const DeviceScope scope;
    if (bytes > 0) driver::download(to, from, bytes);
  }

  bool has_kernel(const Op& op) const override { return find_kernel(op) != nullptr; }

  void run(const Call& call, const Buffers& buffers) override {
    const KernelFn kernel = kernel_of(call.op);
    const DeviceScope scope;
    if (!status_) status_ = make_status();
    auto* status = reinterpret_cast<Status*>(status_->data);
    Job job(call, buffers, {.gate = {status, call.op.can_fail ? failed : 0}}, status);
    kernel(job);
    if (!call.op.can_fail) return;
    if (const Status found = take_status(status); found.verdict == failed)
      throw_fault(call.name(), found.fault);
  }

  std::recursive_mutex mutex;
  Allocator allocator;

 private:
  Ref<Storage> status_;
};

/// Never destroyed, since static tensors may be freed at any time. Making it does not touch the GPU.
CudaBackend& the_backend() {
  static auto* backend = new CudaBackend;
  return *backend;
}

}  // namespace

DeviceScope::DeviceScope() noexcept : lock_(the_backend().mutex), restore_(driver::enter()) {}
DeviceScope::~DeviceScope() { restore_(); }

/// The library tells the linker to keep this symbol. It runs before the program's own static initializers.
extern "C" [[gnu::constructor(200)]] void spool_register_cuda() {
  cuda_backend = &the_backend();
  cuda_target = &target();
}

}  // namespace spool::detail::gpu

namespace spool::cuda {

using namespace detail::gpu;

bool is_available() { return why_unavailable().empty(); }

std::string why_unavailable() {
  const DeviceScope scope;
  return driver::why_unavailable();
}

std::string device_name() {
  const DeviceScope scope;
  return driver::device_name();
}

void synchronize() {
  const DeviceScope scope;
  driver::synchronize();
}

MemoryUse memory_use() {
  const DeviceScope scope;
  return the_backend().allocator.use();
}

void empty_cache() {
  const DeviceScope scope;
  the_backend().allocator.empty_cache();
}

}  // namespace spool::cuda
