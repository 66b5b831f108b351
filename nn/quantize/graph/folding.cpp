#include "nn/quantize/graph/folding.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "nn/internal/state.hpp"
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/int8.hpp"
#include "ops/internal/norm.hpp"
#include "ops/internal/slice.hpp"

namespace spool::detail {
namespace {

/// Whether all that the step reads beside `x` is constant, and varies only from channel to channel.
bool works_by_channel(const Flow& flow, const Flow::Step& step, Flow::Id x, int64_t axis) {
  const Shape& shape = flow.values[x].shape;
  const bool is_norm = step.op == &batch_norm_op;
  if (is_norm && (axis != 1 || step.results.size() > 1)) return false;
  return std::ranges::count(step.inputs, x) == 1 && flow.values[step.results[0]].shape == shape &&
         std::ranges::all_of(step.inputs, [&](Flow::Id id) {
           if (id == 0 || id == x) return true;
           const Shape& own = flow.values[id].shape;
           const int64_t dim = axis + own.rank() - shape.rank();
           return flow.is_constant(id) && !flow.values[id].kept &&
                  (is_norm || own.numel() == (dim >= 0 ? own[dim] : 1));
         });
}

/// What such a step makes of one value for each channel.
Tensor on_channels(const Flow& flow, const Flow::Step& step, Flow::Id x, const Tensor& values) {
  TensorList operands;
  operands.reserve(step.inputs.size());
  for (const Flow::Id id : step.inputs) {
    operands.push_back(id == 0   ? Tensor()
                       : id == x ? unsqueeze(values, 0)
                                 : flatten(flow.values[id].tensor).to(DType::f64));
  }
  return flatten(step.apply(operands, step.attrs)[0]);
}

}  // namespace

bool Epilogue::take_in(const Flow& flow, const Flow::Step& step, Flow::Id x, int64_t axis) {
  const Op* op = step.op;
  if (op == &relu_op || op == &hardtanh_op || op == &clamp_op) {
    const Parameters bounds = op == &relu_op ? Parameters{{0, HUGE_VAL}} : step.attrs.as<Parameters>();
    for (double* own : {&low, &high}) *own = std::min(std::max(*own, bounds.values[0]), bounds.values[1]);
    return true;
  }
  const bool is_first = step.inputs[0] == x;
  const bool leaks = op == &leaky_relu_op || (op == &prelu_op && is_first);
  const bool is_affine = op == &add_op || op == &sub_op || op == &mul_op || op == &affine_op ||
                         op == &div_number_op || ((op == &div_op || op == &batch_norm_op) && is_first);
  const bool has_activation = slopes.defined() || low > -HUGE_VAL || high < HUGE_VAL;
  if (axis < 0 || has_activation || !(leaks || is_affine) || !works_by_channel(flow, step, x, axis))
    return false;
  if (leaks) {
    slopes = -on_channels(flow, step, x, -ones_like(gain));
    return true;
  }
  const Tensor moved = on_channels(flow, step, x, bias);
  if (holds_non_finite(moved) && op != &batch_norm_op) return false;  // A mask.
  gain = gain * (on_channels(flow, step, x, bias + 1) - moved);
  bias = moved;
  return true;
}

std::optional<int64_t> Epilogue::axis_after(const Flow& flow, const Flow::Step& step, int64_t axis) {
  if (step.op == &max_pool_op) return -1;
  if (!step.is_view()) return {};
  const Shape &from = flow.values[step.inputs[0]].shape, &to = flow.values[step.results[0]].shape;
  if (axis < 0) return -1;
  if (step.op == &slice_op) return step.attrs.as<SliceAttrs>().dim != axis ? axis : -1;
  for (int64_t dim = 0; dim < to.rank(); ++dim) {
    if (step.is("permute") && step.attrs.as<Shape>()[dim] == axis) return dim;
    if (step.is("reshape") && to[dim] == from[axis] &&
        AroundDim(to, dim).inner == AroundDim(from, axis).inner)
      return dim;
  }
  return -1;
}

std::pair<int32_t, int32_t> Epilogue::bounds_on(const Quantization& grid) const {
  const auto codes = quantize(tensor<double>({low, high}, {2}), grid).codes().to_vector<int32_t>();
  return {codes[0], codes[1]};
}

QWeight folded_weight(const Tensor& weight, const Epilogue& epilogue, double input_scale) {
  const Tensor folded = (weight * along_first_dim(epilogue.gain, weight.dim())).to(DType::f32);
  if (holds_non_finite(folded) || holds_non_finite(epilogue.bias) ||
      (epilogue.slopes.defined() && holds_non_finite(epilogue.slopes)))
    fail("quantize_graph", "the layer with a weight of {} holds a NaN or an infinity", weight.shape());
  // A channel whose bias dwarfs its weights rounds those more coarsely.
  const Tensor least = (abs(epilogue.bias) / (input_scale * 0x1p24)).to(DType::f32);
  const Tensor scales = maximum(channel_scales(folded), along_first_dim(least, weight.dim()));
  return {quantize(folded / scales, {.min = -127}).codes().contiguous(), flatten(scales)};
}

Quantization grid_over(double low, double high) {
  // What was always 0 gets a tiny scale, so that it sets no bounds to the scales that follow.
  const auto scale =
      static_cast<float>(std::clamp((std::max(high, 0.0) - std::min(low, 0.0)) / 255, 1e-20, 1e36));
  return {scale, std::clamp<int64_t>(std::llround(-std::min(low, 0.0) / scale) - 128, -128, 127)};
}

}  // namespace spool::detail
