#include "ops/internal/int8.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <cfloat>

#include "core/internal/parallel.hpp"
#include "ops/internal/activations.hpp"
#include "ops/internal/kernels/sizes.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/quantize.hpp"
#include "ops/pool/pool_shape.hpp"
#include "ops/quant/kernels/int8.hpp"

namespace spool::detail {
namespace {

bool is_fixed(const Call& call) { return call.in(1).dtype == DType::i32; }
DType int8_result_dtype(const Call& call) { return is_fixed(call) || call.has(6) ? DType::i8 : DType::f32; }
const ConvAttrs& conv_attrs_of(const Call& call) {
  return is_fixed(call) ? call.attrs.as<ConvAttrs>() : call.attrs.as<Int8Attrs>().conv;
}

/// Threads split the pieces of a product, whose sums have `terms` each.
template <class Sizes, class Run>
void choose_int8_product(const Call& call, Kernel& kernel, const Sizes& shape, int64_t pieces, int64_t terms,
                         int64_t scratch_bytes, Run run) {
  const Int8Attrs attrs = is_fixed(call) ? Int8Attrs{} : call.attrs.as<Int8Attrs>();
  kernel.multiply_adds = call.out().numel * terms;
  const auto workers = static_cast<int>(
      std::min<int64_t>(pieces, workers_for(kernel.multiply_adds / 128 + call.out().numel / 4)));
  const int64_t share = whole_lines(scratch_bytes);
  kernel.scratch_bytes = workers * share;
  kernel.set([=, slope_step = int64_t{call.has(5) && call.in(5).numel > 1}, fixed = is_fixed(call),
              has_slopes = call.has(5), has_output = call.has(6), low = static_cast<float>(attrs.low),
              high = static_cast<float>(attrs.high)](const Buffers& b) {
    kernels::Int8Operands operands{b.in<int8_t>(0), b.in<int8_t>(2), b.results[0], slope_step};
    if (fixed) {
      operands.levels = b.in<int32_t>(1);
      operands.whole = {b.in<int32_t>(3), b.in<int32_t>(4), has_slopes ? b.in<int32_t>(5) : nullptr};
    } else {
      operands.reals = {b.in<float>(3), b.in<float>(4), has_slopes ? b.in<float>(5) : nullptr};
      operands.input = b.in<float>(1);
      operands.output = has_output ? b.in<float>(6) : nullptr;
      std::tie(operands.low, operands.high) = std::pair(low, high);
    }
    parallel_for(workers, pieces, [&](int64_t begin, int64_t end, int worker) {
      run(shape, operands, begin, end, static_cast<std::byte*>(b.scratch) + worker * share);
    });
  });
}

void check_int8_linear(const Call& call, ResultTypes& results) {
  Shape shape = call.in(0).shape;
  shape[shape.rank() - 1] = call.in(2).shape[0];
  results.add(shape, int8_result_dtype(call));
}

void choose_int8_linear(const Call& call, Kernel& kernel) {
  const Shape& weight = call.in(2).shape;
  const kernels::Int8LinearShape shape{call.out().numel / weight[0], weight[1], weight[0]};
  const kernels::Int8Kernels& table = kernels::int8_kernels();
  choose_int8_product(call, kernel, shape, shape.pieces(), shape.depth, table.linear_scratch_bytes(shape),
                      table.linear);
}

void check_int8_conv(const Call& call, ResultTypes& results) {
  const Size2d size = conv_attrs_of(call).result;
  results.add({call.in(0).shape[0], call.in(2).shape[0], size.height, size.width}, int8_result_dtype(call));
}

void choose_int8_conv(const Call& call, Kernel& kernel) {
  const ConvAttrs& conv = conv_attrs_of(call);
  const Shape& weight = call.in(2).shape;
  const kernels::PoolShape windows =
      pool_shape({{conv.window, conv.stride, conv.padding, conv.dilation}, conv.image, conv.result});
  const kernels::Int8ConvShape shape{conv.groups, weight[1], weight[0] / conv.groups, windows.rows,
                                     windows.columns};
  const kernels::Int8Kernels& table = kernels::int8_kernels();
  choose_int8_product(call, kernel, shape, call.in(0).shape[0] * conv.groups, call.in(2).numel / weight[0],
                      table.conv_scratch_bytes(shape), table.conv);
}

void check_int8_pool(const Call& call, ResultTypes& results) {
  const Size2d size = call.attrs.as<PoolAttrs>().result;
  results.add({call.in(0).shape[0], call.in(0).shape[1], size.height, size.width}, DType::i8);
}

void choose_int8_max_pool(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<PoolAttrs>();
  const int64_t pixels = attrs.image.height * attrs.image.width;
  const int64_t share = whole_lines(pixels + 32);  // The kernel may read a vector past a plane.
  const int workers = workers_for(call.out().numel / 3);
  kernel.scratch_bytes = workers * share;
  kernel.set([=, planes = call.in(0).numel / pixels, rows = pool_shape(attrs).rows,
              columns = pool_shape(attrs).columns, run = kernels::int8_kernels().max_pool](const Buffers& b) {
    parallel_for(workers, planes, [&](int64_t begin, int64_t end, int worker) {
      run(rows, columns, end - begin, b.in<int8_t>(0) + begin * pixels,
          b.out<int8_t>() + begin * rows.windows * columns.windows,
          static_cast<int8_t*>(b.scratch) + worker * share);
    });
  });
}

void check_int8_avg_pool(const Call& call, ResultTypes& results) {
  if (const int64_t count = largest_window(call.attrs.as<PoolAttrs>()); count > max_int8_terms)
    fail(call.name(), "an i32 sum holds at most {} codes, and a window has {}", max_int8_terms, count);
  check_int8_pool(call, results);
}

void choose_int8_avg_pool(const Call& call, Kernel& kernel) {
  const int64_t planes = call.in(0).shape[0] * call.in(0).shape[1];
  kernel.set([planes, pixels = call.in(0).numel / planes, windows = call.out().numel / planes,
              shape = pool_shape(call.attrs.as<PoolAttrs>()), workers = workers_for(call.in(0).numel / 4),
              run = kernels::int8_kernels().avg_pool](const Buffers& b) {
    parallel_for(workers, planes, [&](int64_t begin, int64_t end, int /*worker*/) {
      run(shape, end - begin, b.in<int8_t>(0) + begin * pixels, b.in<int32_t>(1),
          b.out<int8_t>() + begin * windows);
    });
  });
}

void check_int8_add(const Call& call, ResultTypes& results) {
  if (call.in(0).shape != call.in(1).shape)
    fail(call.name(), "needs equal shapes, got {} and {}", call.in(0).shape, call.in(1).shape);
  results.add(call.in(0).shape, DType::i8);
}

void choose_int8_add(const Call& call, Kernel& kernel) {
  const int64_t count = call.out().numel;
  kernel.set([count, workers = workers_for(count / 8), run = kernels::int8_kernels().add](const Buffers& b) {
    parallel_for(workers, count, [&](int64_t begin, int64_t end, int /*worker*/) {
      run(b.in<int8_t>(0) + begin, b.in<int8_t>(1) + begin, b.in<int32_t>(2), end - begin,
          b.out<int8_t>() + begin);
    });
  });
}

void check_weight_codes(const char* who, const QWeight& weight) {
  require_dense(who, weight.codes);
  require_dense(who, weight.scales);
  if (weight.codes.dtype() != DType::i8 || weight.codes.dim() == 0) {
    fail(who, "the weight's codes must be i8 with at least one dim, got {} {}", weight.codes.dtype(),
         weight.codes.shape());
  }
  if (weight.scales.dtype() != DType::f32 || weight.scales.shape() != Shape{weight.codes.size(0)}) {
    fail(who, "needs f32 scales of shape [{}], got {} {}", weight.codes.size(0), weight.scales.dtype(),
         weight.scales.shape());
  }
}

void check_int8_product(const char* who, const Tensor& codes, const Int8Product& product, int64_t rank) {
  require_dense(who, codes);
  if (codes.dtype() != DType::i8) fail(who, "needs i8 codes, got {}", codes.dtype());
  check_weight_codes(who, product.weight);
  const Tensor& weight = product.weight.codes;
  if (weight.dim() != rank) fail(who, "needs a weight with {} dims, got {}", rank, weight.shape());
  if (const int64_t terms = weight.shape().erased(0).numel(); terms > max_int8_terms) {
    fail(who, "an i32 sum holds at most {} products, and a weight of {} needs {}", max_int8_terms,
         weight.shape(), terms);
  }
  const auto check_floats = [&](const char* what, const Tensor& values, int64_t count, bool or_one) {
    if (!values.defined()) return;
    if (values.dtype() != DType::f32 ||
        (values.shape() != Shape{count} && !(or_one && values.numel() == 1))) {
      fail(who, "needs f32 {} of shape [{}]{}, got {} {}", what, count, or_one ? " or [1]" : "",
           values.dtype(), values.shape());
    }
  };
  check_floats("bias", product.bias, weight.size(0), false);
  check_floats("slopes", product.activation.slopes, weight.size(0), true);
  check_floats("quantization", product.input, 4, false);
  check_floats("quantization", product.output, 4, false);
  check_bounds(who, product.activation.low, product.activation.high);
  refuse_gradient(who, {product.weight.scales, product.bias, product.activation.slopes});
}

Tensor apply_int8_product(const Op& op, const Tensor& codes, const Tensor& weight, const Int8Product& product,
                          const Int8Attrs& attrs) {
  return apply_op(op,
                  {codes, product.input, weight, product.weight.scales, product.bias,
                   product.activation.slopes, product.output},
                  attrs);
}

Int8Product product_of(const char* who, const QTensor& x, const QWeight& weight, const Tensor& bias,
                       const FusedActivation& activation, const Quantization* out) {
  require_defined(who, x.codes());
  const auto operand = [&](const Quantization& q) {
    return quantization_operand(who, q).to(x.codes().device());
  };
  return {operand(x.quantization()), weight, bias, activation, out != nullptr ? operand(*out) : Tensor()};
}

}  // namespace

constexpr Op int8_linear_op{.name = "int8_linear", .check = check_int8_linear, .choose = choose_int8_linear};
constexpr Op int8_conv_op{.name = "int8_conv2d", .check = check_int8_conv, .choose = choose_int8_conv};
constexpr Op int8_max_pool_op{
    .name = "int8_max_pool2d", .check = check_int8_pool, .choose = choose_int8_max_pool};
constexpr Op fixed_linear_op{
    .name = "int8_fixed_linear", .check = check_int8_linear, .choose = choose_int8_linear};
constexpr Op fixed_conv_op{.name = "int8_fixed_conv2d", .check = check_int8_conv, .choose = choose_int8_conv};
constexpr Op int8_add_op{.name = "int8_add", .check = check_int8_add, .choose = choose_int8_add};
constexpr Op int8_avg_pool_op{
    .name = "int8_avg_pool2d", .check = check_int8_avg_pool, .choose = choose_int8_avg_pool};
const OpRegistration int8_ops{&int8_linear_op, &int8_conv_op, &int8_max_pool_op, &fixed_linear_op,
                              &fixed_conv_op,  &int8_add_op,  &int8_avg_pool_op};

int64_t largest_window(const PoolAttrs& pool) {
  if (pool.averaging != Averaging::adaptive) return pool.windows.size.height * pool.windows.size.width;
  return (pool.image.height / pool.result.height + 2) * (pool.image.width / pool.result.width + 2);
}

void refuse_gradient(const char* who, Inputs inputs) {
  if (!needs_history(inputs)) return;
  fail(who,
       "int8 passes no gradient, but an operand needs one; freeze or detach() it, use NoGrad, or train "
       "with fake_quantize()");
}

Tensor int8_linear(const char* who, const Tensor& codes, const Int8Product& product) {
  check_int8_product(who, codes, product, 2);
  const Tensor& weight = product.weight.codes;
  if (codes.dim() == 0 || codes.size(-1) != weight.size(1)) {
    fail(who, "a weight of {} needs {} input features, got {}", weight.shape(), weight.size(1),
         codes.shape());
  }
  return apply_int8_product(int8_linear_op, codes, weight, product,
                            {product.activation.low, product.activation.high});
}

Tensor int8_conv(const char* who, int64_t dims, const Tensor& codes, const Int8Product& product,
                 const Conv2dOptions& options) {
  check_int8_product(who, codes, product, dims + 2);
  const Tensor& weight = product.weight.codes;
  check_filters(who, weight, dims + 2, options.groups);
  const int64_t channels = weight.size(1) * options.groups;
  Tensor x = codes;
  if (const Size2d size = options.image_size; size != 0) {
    check_flattened_images(who, codes, channels, size);
    x = reshape(codes, {codes.size(0), channels, size.height, size.width});
  }
  const Tensor images = as_images(who, x, dims);
  check_channels(who, x, weight, channels, options.groups);
  const Tensor filters = dims == 1 ? unsqueeze(weight, 2) : weight;
  const Int8Attrs attrs{product.activation.low, product.activation.high,
                        attrs_for(who, plane_size(images), plane_size(filters), options)};
  return from_images(apply_int8_product(int8_conv_op, images, filters, product, attrs), x, dims);
}

Tensor along_first_dim(const Tensor& values, int64_t rank) {
  Shape shape{values.numel()};
  while (shape.rank() < rank) shape.push_back(1);
  return reshape(values, shape);
}

Tensor channel_scales(const Tensor& weight) {
  const Tensor rows = reshape(weight.detach().to(DType::f32), {weight.size(0), -1});
  return along_first_dim(clamp(amax(abs(rows), {1}) / 127, FLT_MIN, FLT_MAX), weight.dim());
}

}  // namespace spool::detail

namespace spool {

using namespace detail;

QWeight quantize_weight(const Tensor& weight) {
  const char* who = "quantize_weight";
  require_dense_floats(who, weight);
  if (weight.dim() == 0 || weight.numel() == 0)
    fail(who, "needs a weight with channels, got {}", weight.shape());
  const Tensor scales = channel_scales(weight);
  return {quantize(weight.detach().to(DType::f32) / scales, {.min = -127}).codes(), flatten(scales)};
}

Tensor dequantize(const QWeight& weight) {
  check_weight_codes("dequantize", weight);
  return weight.codes.to(DType::f32) * along_first_dim(weight.scales, weight.codes.dim());
}

Tensor linear(const QTensor& x, const QWeight& weight, const Tensor& bias,
              const FusedActivation& activation) {
  return int8_linear("linear", x.codes(), product_of("linear", x, weight, bias, activation, nullptr));
}

QTensor linear(const QTensor& x, const QWeight& weight, const Tensor& bias, const FusedActivation& activation,
               const Quantization& out) {
  return {int8_linear("linear", x.codes(), product_of("linear", x, weight, bias, activation, &out)), out};
}

Tensor conv1d(const QTensor& x, const QWeight& weight, const Tensor& bias, const Conv1dOptions& options,
              const FusedActivation& activation) {
  return int8_conv("conv1d", 1, x.codes(), product_of("conv1d", x, weight, bias, activation, nullptr),
                   as_two_dims(options));
}

QTensor conv1d(const QTensor& x, const QWeight& weight, const Tensor& bias, const Conv1dOptions& options,
               const FusedActivation& activation, const Quantization& out) {
  return {int8_conv("conv1d", 1, x.codes(), product_of("conv1d", x, weight, bias, activation, &out),
                    as_two_dims(options)),
          out};
}

Tensor conv2d(const QTensor& x, const QWeight& weight, const Tensor& bias, const Conv2dOptions& options,
              const FusedActivation& activation) {
  return int8_conv("conv2d", 2, x.codes(), product_of("conv2d", x, weight, bias, activation, nullptr),
                   options);
}

QTensor conv2d(const QTensor& x, const QWeight& weight, const Tensor& bias, const Conv2dOptions& options,
               const FusedActivation& activation, const Quantization& out) {
  return {int8_conv("conv2d", 2, x.codes(), product_of("conv2d", x, weight, bias, activation, &out), options),
          out};
}

QTensor max_pool1d(const QTensor& x, int64_t kernel_size, const MaxPool1dOptions& options) {
  return {max_pool1d(x.codes(), kernel_size, options), x.quantization()};
}

QTensor max_pool2d(const QTensor& x, Size2d kernel_size, const MaxPool2dOptions& options) {
  return {max_pool2d(x.codes(), kernel_size, options), x.quantization()};
}

}  // namespace spool
