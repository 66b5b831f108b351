// Products of codes are computed in f64, where they are exact. For speed in int8, see nn::quantize_graph().
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/quantize.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "onnx/operators/windows.hpp"

namespace spool::detail::onnx {
namespace {

/// How scales and zero points spread over a tensor.
struct Granularity {
  Tensor spread_over(const Tensor& x, const Tensor& given) const {
    if (given.numel() == 1) return reshape(given, {});
    const int64_t dim = axis_of(axis, x.dim());
    if (block <= 0) {
      require_shape("a scale or a zero point", given, {x.size(dim)});
      return along(given, dim, x.dim());
    }
    const int64_t each = std::clamp<int64_t>(x.size(dim), 1, block);
    require_shape("a scale or a zero point", given, x.shape().replaced(dim, (x.size(dim) + each - 1) / each));
    return slice(repeat_interleave(given, each, dim), dim, 0, x.size(dim));
  }

  int64_t axis;
  int64_t block = 0;
};

Granularity granularity_of(Setup& n) { return {n.integer("axis", 1), n.integer("block_size", 0)}; }

/// Rounds `steps`, adds the zero point and saturates.
Tensor as_codes(const Tensor& steps, const Tensor& zero_point) {
  const DType dtype = zero_point.dtype();
  if (size_of(dtype) != 1 || dtype == DType::boolean) refuse("gives codes of i8 or u8, not {}", dtype);
  const int64_t least = dtype == DType::i8 ? -128 : 0;
  return clamp(round(steps.detach()) + zero_point, least, least + 255).to(dtype);
}

template <bool goes_back>
Compute quantize_linear_node(Setup& n) {
  n.flag("saturate");  // It only concerns floats of 8 bits.
  return [how = granularity_of(n), dtype = n.dtype("output_dtype"),
          precision = n.dtype("precision")](const Args& a) {
    const Tensor x = a[0], scale = how.spread_over(x, a[1]);
    const Tensor zero_point =
        a.has(2) ? how.spread_over(x, a[2]) : zeros({}, dtype.value_or(DType::u8), a.device());
    if (dtype && dtype != zero_point.dtype())
      refuse("output_dtype is {}, but the zero point {}", *dtype, zero_point.dtype());
    if (goes_back && size_of(zero_point.dtype()) == 1 && is_floating(x.dtype()))
      return fake_quantize(x, scale, zero_point.to(DType::f32) - (zero_point.dtype() == DType::u8 ? 128 : 0))
          .to(scale.dtype());
    const DType real = precision ? a.dtype(*precision) : scale.dtype();
    const Tensor codes = as_codes(x.to(real) / scale.to(real), zero_point);
    return goes_back ? (codes.to(real) - zero_point) * scale : codes;
  };
}

Compute dequantize_linear_node(Setup& n) {
  return [how = granularity_of(n), dtype = n.dtype("output_dtype")](const Args& a) {
    const Tensor x = a[0], scale = how.spread_over(x, a[1]);
    const DType real = scale.dtype() == DType::f64 ? DType::f64 : DType::f32;
    const Tensor steps = a.has(2) ? x.to(real) - how.spread_over(x, a[2]) : x.to(real);
    return (steps * scale.to(real)).to(dtype ? a.dtype(*dtype) : scale.dtype());
  };
}

Compute dynamic_quantize_linear_node(Setup& /*n*/) {
  return [](const Args& a) -> Outputs {
    const Tensor x = a[0].detach(), low = clamp_max(min(x), 0), span = clamp_min(max(x), 0) - low;
    const Tensor scale = where(eq(span, 0), 1, span / 255);
    const Tensor zero_point = as_codes(-low / scale, zeros({}, DType::u8, a.device()));
    return {as_codes(x / scale, zero_point), scale, zero_point};
  };
}

/// Input `i`, of which a vector lies along `axis` of `x`.
Tensor beside(const Args& a, size_t i, const Tensor& x, int64_t axis) {
  return a[i].dim() > 1 ? a[i] : Granularity{axis}.spread_over(x, a[i]);
}

Tensor centred_codes(const Args& a, size_t i, size_t zero_point, int64_t axis) {
  const Tensor x = a[i].to(DType::f64);
  return a.has(zero_point) ? x - beside(a, zero_point, x, axis) : x;
}

Tensor matmul_integer(const Args& a) {
  return matmul(centred_codes(a, 0, 2, -2), centred_codes(a, 1, 3, -1)).to(DType::i32);
}

Compute conv_integer_node(Setup& n) {
  return [convolve = convolution(n)](const Args& a) {
    return round(convolve(a, centred_codes(a, 0, 2, 1), centred_codes(a, 1, 3, 0), {})).to(DType::i32);
  };
}

/// The axes are those of the result along which the scales of the input and the weight may differ.
Tensor requantized(const Args& a, const Tensor& sums, int64_t x_axis, int64_t weight_axis) {
  const auto scale = [&](size_t i, int64_t axis) { return beside(a, i, sums, axis).to(DType::f32); };
  return as_codes(sums.to(DType::f32) * (scale(1, x_axis) * scale(4, weight_axis) / scale(6, x_axis)),
                  beside(a, 7, sums, x_axis));
}

Tensor qlinear_matmul(const Args& a) {
  return requantized(a, matmul(centred_codes(a, 0, 2, -2), centred_codes(a, 3, 5, -1)), -2, -1);
}

Compute qlinear_conv_node(Setup& n) {
  return [convolve = convolution(n)](const Args& a) {
    return requantized(a,
                       convolve(a, centred_codes(a, 0, 2, 1), centred_codes(a, 3, 5, 0),
                                a.has(8) ? a[8].to(DType::f64) : Tensor()),
                       0, 1);
  };
}

constexpr Operator quantize_rows[] = {{"ConvInteger", conv_integer_node, {2, 4}},
                                      {"DequantizeLinear", dequantize_linear_node, {2, 3}},
                                      {"DynamicQuantizeLinear", dynamic_quantize_linear_node, {1, 1, 3}},
                                      {"MatMulInteger", plain<matmul_integer>, {2, 4}},
                                      {"QLinearConv", qlinear_conv_node, {8, 9}},
                                      {"QLinearMatMul", plain<qlinear_matmul>, {8}},
                                      {"QuantizeLinear", quantize_linear_node<false>, {2, 3}},
                                      {"spool.FakeQuantize", quantize_linear_node<true>, {2, 3}}};

}  // namespace

Operators quantize_operators() { return quantize_rows; }

}  // namespace spool::detail::onnx
