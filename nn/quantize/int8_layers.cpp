#include "nn/quantize/int8_layers.hpp"

#include <spool/core/settings.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <cfloat>

#include "nn/internal/replicas.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/quantize.hpp"
#include "ops/internal/recomputing.hpp"
#include "ops/internal/slice.hpp"

namespace spool::detail {
namespace {

void check_fused_input(const char* who, const FusedLayerSettings& layer, const Tensor& x) {
  require_dense(who, x);
  if (layer.needs_batch && layer.conv.image_size == 0 && x.dim() != layer.dims + 2) {
    fail(who, "{} needs a batch with {} dims, got {}", layer.text, layer.dims + 2, x.shape());
  }
}

/// `x` with the padding that is not zeros, and the options that are left for the convolution.
std::pair<Tensor, Conv2dOptions> with_borders(const FusedLayerSettings& layer, const Tensor& x) {
  if (layer.padding_mode == PadMode::constant) return {x, layer.conv};
  Conv2dOptions options = layer.conv;
  const Size2d padding = std::exchange(options.padding, 0);
  std::vector<int64_t> amounts{padding.width, padding.width, padding.height, padding.height};
  amounts.resize(2 * static_cast<size_t>(layer.dims));
  return {pad(x, amounts, {.mode = layer.padding_mode}), options};
}

Tensor fused_in_f32(const FakeInt8& fake, const Tensor& x, const Tensor& weight) {
  const FusedLayerSettings& layer = fake.layer;
  const auto [padded, conv] = with_borders(layer, x);
  const Tensor y = layer.dims == 0 ? linear(x, weight, fake.bias)
                   : layer.dims == 2
                       ? conv2d(padded, weight, fake.bias, conv)
                       : conv1d(padded, weight, fake.bias,
                                {conv.stride.width, conv.padding.width, conv.dilation.width, conv.groups});
  if (fake.slopes.defined()) return prelu(y, fake.slopes);
  if (layer.high == HUGE_VAL && layer.low == -HUGE_VAL) return y;
  return layer.high == HUGE_VAL && layer.low == 0 ? relu(y) : relu6(y, layer.low, layer.high);
}

struct Grid {
  Tensor scale;
  Tensor zero_point;
};

/// The 256 codes span the range, widened so that one of them is exactly 0.
Grid grid_for(const Tensor& range) {
  const Tensor low = clamp_max(slice(range, 0, 0, 1), 0);
  const Tensor high = clamp_min(slice(range, 0, 1, 2), 0);
  const Tensor scale = where(high > low, clamp((high - low) / 255, FLT_MIN, FLT_MAX / 256), 1);
  return {scale, clamp(round(-low / scale) - 128, -128, 127)};
}

Tensor has_seen_input(const Tensor& range) { return slice(range, 0, 0, 1) <= slice(range, 0, 1, 2); }

Tensor extremes_of(const Tensor& x) { return stack({amin(x.detach()), amax(x.detach())}).to(DType::f32); }

}  // namespace

Tensor FakeInt8::forward(const Tensor& x) const {
  check_fused_input("FakeInt8", layer, x);
  require_floating("FakeInt8", x.dtype());
  if (seen_ranges != nullptr) {
    note(x);
    return fused_in_f32(*this, x, weight);
  }
  if (is_training() && x.numel() > 0 && !recomputing) follow(x);
  const Grid grid = grid_for(range);
  // Rounding takes NaN for 0, and training must not hide one. Without a range there is nothing to round to.
  const Tensor as_given = is_training() ? isnan(x) : logical_not(has_seen_input(range));
  const Tensor rounded = where(as_given, x, fake_quantize(x, grid.scale, grid.zero_point));
  const Tensor zero = zeros({}, DType::f32, weight.device());
  return fused_in_f32(*this, rounded, fake_quantize(weight, channel_scales(weight), zero, -127));
}

void FakeInt8::follow(const Tensor& x) const {
  Tensor batch = extremes_of(x);
  if (thread_replicas.count > 1) batch = extremes_of(thread_replicas.gather(batch));
  const Tensor moved = where(has_seen_input(range), lerp(range, batch, momentum), batch);
  range.copy_(where(all(isfinite(batch)), moved, range));
}

void FakeInt8::note(const Tensor& x) const {
  if (x.numel() == 0) return;
  const std::vector<float> batch = extremes_of(x).to_vector<float>();
  if (!std::isfinite(batch[0]) || !std::isfinite(batch[1])) {
    fail("calibrate", "the input of {} must be finite, got values from {} to {}", layer.text, batch[0],
         batch[1]);
  }
  auto& seen = seen_ranges->try_emplace(impl(range).storage.get(), batch[0], batch[1]).first->second;
  seen = {std::min(seen.first, batch[0]), std::max(seen.second, batch[1])};
}

void FakeInt8::members(nn::Members& members) {
  members.parameter("weight", weight);
  members.parameter("bias", bias);
  if (learns_slopes) {
    members.parameter("slopes", slopes);
  } else {
    members.buffer("slopes", slopes);
  }
  members.buffer("input_range", range);
}

Tensor Int8Pad::forward(const Tensor& x) const {
  require_defined("Int8Pad", x);
  return x.dtype() == DType::i8 ? pad_with(x, amounts, {}, quantization[1].to(DType::i8)) : pad(x, amounts);
}

Int8::Int8(const FakeInt8& source) : layer_(source.layer), format_(full({}, current_format, DType::i32)) {
  const NoGrad no_grad;
  const auto own = [](const Tensor& t) { return t.defined() ? t.to(DType::f32).clone() : t; };
  const Grid grid = grid_for(own(source.range));
  product_.input =
      cat({grid.scale, grid.zero_point, tensor<float>({-128, 127}, {2}).to(grid.scale.device())});
  product_.weight = quantize_weight(source.weight);
  product_.bias = own(source.bias);
  product_.activation = {layer_.low, layer_.high, own(source.slopes)};
}

void Int8::feed(Int8& next) {
  product_.output = next.product_.input;
  next.takes_codes_ = true;
}

void Int8::check_values(const std::string& who) const {
  const std::vector<double> q = product_.input.to_vector<double>();
  const auto whole = [&](size_t i) {
    if (q[i] != std::trunc(q[i]) || std::abs(q[i]) > 128) {
      fail(who, "a zero point and its bounds must be int8 codes, got {}", q[i]);
    }
    return static_cast<int64_t>(q[i]);
  };
  check_quantization(who.c_str(), {q[0], whole(1), whole(2), whole(3)});
  const Tensor& scales = product_.weight.scales;
  if (!all(logical_and(scales > 0, isfinite(scales))).item<bool>()) {
    fail(who, "the weight's scales must be positive and finite, got {} to {}", min(scales).item<float>(),
         max(scales).item<float>());
  }
}

Tensor Int8::forward(const Tensor& x) const {
  const char* who = "Int8";
  check_fused_input(who, layer_, x);
  Tensor codes = x;
  if (!takes_codes_ || x.dtype() != DType::i8) {
    require_floating(who, x.dtype());
    refuse_gradient(who, {x});
    codes = apply_op(quantize_by_op, {x.to(DType::f32), product_.input});
  }
  if (layer_.dims == 0) return int8_linear(who, codes, product_);
  const auto [padded, conv] = with_borders(layer_, codes);
  return int8_conv(who, layer_.dims, padded, product_, conv);
}

void Int8::members(nn::Members& members) {
  members.buffer("int8_format", format_);
  members.buffer("input_quantization", product_.input);
  members.buffer("weight_codes", product_.weight.codes);
  members.buffer("weight_scales", product_.weight.scales);
  members.buffer("bias", product_.bias);
  members.buffer("slopes", product_.activation.slopes);
  members.buffer("output_quantization", product_.output);
}

std::string Int8::settings() const {
  return layer_.text + (product_.output.defined() ? " -> i8" : " -> f32");
}

}  // namespace spool::detail
