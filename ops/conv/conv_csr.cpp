// conv2d of a CSR batch. The tape sees two composed ops on the sparse tensor, a recording two kernels on its
// parts.
#include <spool/ops/reduce.hpp>
#include <spool/ops/sparse.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "ops/conv/choose.hpp"

namespace spool::detail {
namespace {

void check_conv_csr(const Call& call, ResultTypes& results) {
  const Size2d size = call.attrs.as<CsrConvAttrs>().conv.result;
  results.add({call.in(0).numel - 1, call.in(3).shape[0], size.height, size.width}, call.in(2).dtype);
}

void check_csr_weight_grad(const Call& call, ResultTypes& results) {
  const auto& [conv, channels] = call.attrs.as<CsrConvAttrs>();
  results.add({call.in(3).shape[1], channels / conv.groups, conv.window.height, conv.window.width},
              call.in(2).dtype);
}

TensorList compose_conv(Inputs inputs, const Attrs& attrs) {
  const SparseParts& x = impl(inputs[0]).parts;
  return apply_all(conv_csr_op, {x.extent, x.indices, x.values, inputs[1], inputs[2]}, attrs);
}

TensorList compose_weight_grad(Inputs inputs, const Attrs& attrs) {
  const SparseParts& x = impl(inputs[0]).parts;
  return apply_all(conv_csr_weight_grad_op, {x.extent, x.indices, x.values, inputs[1]}, attrs);
}

/// The gradient of the stored entries. Images seldom need one, so it is picked from the dense gradient.
Tensor entries_gradient(const Backward& b, const Tensor& result_grad, const Tensor& weight) {
  const Tensor dense =
      apply_op(conv_input_grad_op, {result_grad, weight, Tensor()}, b.attrs().as<CsrConvAttrs>().conv);
  return sparse_mask(reshape(dense, b.shape(0)), b.input(0));
}

void conv_csr_backward(Backward& b);
void csr_weight_grad_backward(Backward& b);

constexpr Op sparse_conv_op{.name = "conv2d",
                            .decompose = compose_conv,
                            .backward = conv_csr_backward,
                            .saves_inputs = bits(0, 1),
                            .keeps_half = true,
                            .sparse = true};
constexpr Op sparse_weight_grad_op{.name = "conv2d_weight_grad",
                                   .decompose = compose_weight_grad,
                                   .backward = csr_weight_grad_backward,
                                   .saves_inputs = bits(0, 1),
                                   .keeps_half = true,
                                   .sparse = true};

void conv_csr_backward(Backward& b) {
  const Tensor grad = b.grad().to_dense();
  if (b.wants(0)) b.set(0, entries_gradient(b, grad, b.input(1)));
  if (b.wants(1)) b.set(1, apply_op(sparse_weight_grad_op, {b.input(0), grad}, b.attrs()));
  if (b.wants(2)) b.set(2, sum(grad, {0, 2, 3}));
}

void csr_weight_grad_backward(Backward& b) {
  const Tensor grad = b.grad().to_dense();
  if (b.wants(0)) b.set(0, entries_gradient(b, b.input(1), grad));
  if (b.wants(1)) b.set(1, apply_op(sparse_conv_op, {b.input(0), grad, Tensor()}, b.attrs()));
}

}  // namespace

constexpr Op conv_csr_op{
    .name = "conv2d_csr", .check = check_conv_csr, .choose = choose_conv_csr, .any_length = true};
constexpr Op conv_csr_weight_grad_op{.name = "conv2d_csr_weight_grad",
                                     .check = check_csr_weight_grad,
                                     .choose = choose_conv_csr_weight_grad,
                                     .any_length = true};
const OpRegistration conv_csr_ops{&sparse_conv_op, &sparse_weight_grad_op, &conv_csr_op,
                                  &conv_csr_weight_grad_op};

Tensor conv_csr(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvAttrs& attrs) {
  if (impl(x).layout != Layout::csr) fail("conv2d", "a sparse batch must be CSR");
  return apply_op(sparse_conv_op, {x, weight, bias}, CsrConvAttrs{attrs, weight.size(1) * attrs.groups});
}

}  // namespace spool::detail
