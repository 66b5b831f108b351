#include "core/internal/backend.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/elementwise.hpp"
#include "ops/sparse/pattern.hpp"

namespace spool {
namespace detail {
namespace {

struct ToDeviceAttrs {
  Device from;
  Device to;
};

Tensor transferred(const Tensor& x, Device device) {
  Backend& backend = backend_of(device == Device::cpu ? x.device() : device);
  const Tensor source = x.contiguous();
  const TensorImpl& from = impl(source);
  Tensor result = empty(from.type.shape, from.type.dtype, device);
  if (recording()) {
    context.recorder->record(transfer_op, {}, {source}, {result});
  } else if (device == Device::cpu) {
    backend.download(impl(result).data(), from.data(), from.type.span_bytes());
  } else {
    backend.upload(impl(result).data(), from.data(), from.type.span_bytes());
  }
  return result;
}

TensorList compose_to_device(Inputs inputs, const Attrs& attrs) {
  const Tensor& x = inputs[0];
  const Device device = attrs.as<ToDeviceAttrs>().to;
  if (!x.is_sparse()) return {transferred(x, device)};
  const SparseParts& parts = impl(x).parts;
  return sparse::from_parts(sparse::pattern_of(x).form,
                            {transferred(parts.extent, device), transferred(parts.indices, device),
                             transferred(parts.values, device)});
}

void to_device_backward(Backward& b) { b.set(0, b.grad().to(b.attrs().as<ToDeviceAttrs>().from)); }

constexpr Op to_device_op{.name = "to",
                          .decompose = compose_to_device,
                          .backward = to_device_backward,
                          .keeps_half = true,
                          .sparse = true};

}  // namespace

// Neither is registered: the op table runs without a second device, and the device's own tests cover them.
constexpr Op transfer_op{.name = "transfer", .check = check_like_input, .any_length = true};

}  // namespace detail

Tensor Tensor::to(Device device) const {
  detail::require_defined("to", *this);
  if (device == this->device()) return *this;
  return detail::apply_op(detail::to_device_op, {*this}, detail::ToDeviceAttrs{this->device(), device});
}

}  // namespace spool
