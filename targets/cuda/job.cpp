#include "targets/cuda/job.hpp"

#include <unordered_map>

#include "targets/cuda/driver.hpp"

namespace spool::detail::gpu {
namespace {

void reset_status(void* status) {
  const Status fresh;
  driver::upload(status, &fresh, sizeof(Status));
}

}  // namespace

void* Job::of_dtype(const Operand* operand, DType dtype, void* address) const {
  if (operand != nullptr && operand->dtype != dtype) {
    fail(call.name(), "has no CUDA kernel for {}; convert it to {}, or move it with to(Device::cpu)",
         operand->dtype, dtype);
  }
  return address;
}

void* Job::take_scratch(int64_t bytes) {
  const int64_t start = scratch_bytes;
  scratch_bytes += parts_of(bytes, device_alignment) * device_alignment;
  if (measuring) return nullptr;
  if (buffers_.scratch != nullptr) return static_cast<std::byte*>(buffers_.scratch) + start;
  return allocated_.emplace_back(Storage::allocate(bytes, Device::cuda))->data;
}

void refuse_op(const Op& op) { fail(op.name, "has no CUDA kernel; move its inputs with to(Device::cpu)"); }

KernelFn find_kernel(const Op& op) {
  static const auto& table = *[] {
    auto* all = new std::unordered_map<const Op*, KernelFn>;  // never freed: destructors may still run ops
    for (const KernelTable& part : {pointwise_kernels(), dense_kernels(), indexed_kernels()}) {
      for (const std::span<const KernelRow> family : part) all->insert(family.begin(), family.end());
    }
    return all;
  }();
  const auto found = table.find(&op);
  return found == table.end() ? nullptr : found->second;
}

KernelFn kernel_of(const Op& op) {
  const KernelFn kernel = find_kernel(op);
  if (kernel == nullptr) refuse_op(op);
  return kernel;
}

Ref<Storage> make_status() {
  Ref<Storage> storage = Storage::allocate(sizeof(Status), Device::cuda);
  reset_status(storage->data);
  return storage;
}

Status take_status(Status* status) {
  Status found;
  driver::download(&found, status, sizeof(Status));
  if (found.verdict != passed) reset_status(status);
  return found;
}

}  // namespace spool::detail::gpu
