// layer_norm and rms_norm, and what batch_norm shares with them.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cfloat>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/norm.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/norm/kernels/norm.hpp"
#include "ops/reduce/kernels/fold.hpp"

namespace spool::detail {

void check_norm_input(const char* who, const Tensor& x, double eps) {
  require_dense_floats(who, x);
  if (!(eps >= 0)) fail(who, "eps must not be negative, got {}", eps);
}

Tensor norm_parameter(const char* who, const char* role, const Tensor& parameter, const Shape& shape,
                      DType dtype) {
  if (!parameter.defined()) return {};
  if (parameter.shape() != shape) fail(who, "{} must have shape {}, got {}", role, shape, parameter.shape());
  require_floating(who, parameter.dtype());
  return parameter.to(dtype);
}

TensorList norm_gradients(Inputs inputs, const DimList& dims, const Shape& weight_shape, bool centered,
                          double eps) {
  const auto deviation = [&](const Tensor& t) { return centered ? t - mean(t, dims, true) : t; };
  const Tensor x = deviation(inputs[1]);
  const Tensor scale = rsqrt(mean(square(x), dims, true) + eps);
  const Tensor normal = x * scale;
  const Tensor g = inputs[2].defined() ? inputs[0] * reshape(inputs[2], weight_shape) : inputs[0];
  return {scale * (deviation(g) - normal * mean(g * normal, dims, true)), inputs[0] * normal, inputs[0]};
}

void differentiate_norm(const Op& backward_op, Backward& b) {
  TensorList gradients =
      apply_all(backward_op, {b.grad(), b.input(0), b.input(1), b.result(1), b.result(2)}, b.attrs());
  for (size_t i = 0; i < 3; ++i) {
    if (b.wants(i)) b.set(i, std::move(gradients[i]));
  }
}

namespace {

/// A shape cut before the dims that form a row.
struct RowSplit {
  RowSplit(const Shape& shape, int64_t dims) {
    for (int64_t dim = 0; dim < shape.rank(); ++dim) {
      (dim < shape.rank() - dims ? rows : row).push_back(shape[dim]);
    }
  }
  explicit RowSplit(const Call& call) : RowSplit(call.in(0).shape, call.attrs.as<LayerNormAttrs>().dims) {}
  Shape rows;
  Shape row;
};

void check_layer_norm(const Call& call, ResultTypes& results) {
  const RowSplit split(call);
  for (const Shape& shape : {call.in(0).shape, split.rows, split.rows}) results.add(shape, call.in(0).dtype);
}

void choose_layer_norm(const Call& call, Kernel& kernel) {
  const auto attrs = call.attrs.as<LayerNormAttrs>();
  const int64_t rows = call.out(1).numel;
  const int64_t size = call.in(0).numel / rows;
  const int workers = workers_for(call.in(0).numel / 4);
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([=, run = kernels::norm_kernels(T{}).rows](const Buffers& b) {
      const kernels::NormForward<T> arrays{b.in<T>(0),
                                           b.in<T>(1),
                                           b.in<T>(2),
                                           b.out<T>(0),
                                           b.out<T>(1),
                                           b.out<T>(2),
                                           static_cast<T>(attrs.eps)};
      parallel_for(workers, rows, [&](int64_t begin, int64_t end, int) {
        run(arrays, attrs.centered != 0, size, begin, end);
      });
    });
  });
}

void check_layer_norm_backward(const Call& call, ResultTypes& results) {
  const RowSplit split(call);
  for (const Shape& shape : {call.in(0).shape, split.row, split.row}) results.add(shape, call.in(0).dtype);
}

/// Each fixed block of rows leaves its own sums for the weight and bias, which are then added in order.
template <class T>
void set_layer_norm_backward(const Call& call, Kernel& kernel) {
  constexpr int64_t block = 128;
  const bool centered = call.attrs.as<LayerNormAttrs>().centered != 0;
  const int64_t size = call.out(1).numel;
  const int64_t rows = call.in(3).numel;
  if (rows == 0) {
    return kernel.set([=](const Buffers& b) {
      std::fill_n(b.out<T>(1), size, 0);
      std::fill_n(b.out<T>(2), size, 0);
    });
  }
  const int64_t blocks = (rows + block - 1) / block;
  const int workers = workers_for(call.in(0).numel / 3);
  const auto run = kernels::norm_kernels(T{}).rows_backward;
  const auto add = kernels::sum_kernel(T{});
  const kernels::Folding folding(1, blocks, size, blocks);
  kernel.scratch_bytes = blocks > 1 ? 2 * blocks * size * int64_t{sizeof(T)} : 0;
  kernel.set([=](const Buffers& b) {
    T* dweights = blocks > 1 ? static_cast<T*>(b.scratch) : b.out<T>(1);
    T* dbiases = blocks > 1 ? dweights + blocks * size : b.out<T>(2);
    parallel_for(workers, blocks, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        run({b.in<T>(0), b.in<T>(1), b.in<T>(2), b.in<T>(3), b.in<T>(4), b.out<T>(0), dweights + i * size,
             dbiases + i * size, 0},
            centered, size, i * block, std::min(rows, (i + 1) * block));
      }
    });
    if (blocks == 1) return;
    add(dweights, b.out<T>(1), folding, 1, 0, folding.tasks());
    add(dbiases, b.out<T>(2), folding, 1, 0, folding.tasks());
  });
}

void choose_layer_norm_backward(const Call& call, Kernel& kernel) {
  visit_floating(call.in(0).dtype, [&]<class T>(T) { set_layer_norm_backward<T>(call, kernel); });
}

TensorList decompose_layer_norm_backward(Inputs inputs, const Attrs& settings) {
  const auto& attrs = settings.as<LayerNormAttrs>();
  const RowSplit split(inputs[1].shape(), attrs.dims);
  DimList dims;
  for (int64_t dim = -attrs.dims; dim < 0; ++dim) dims.push_back(dim);
  TensorList gradients = norm_gradients(inputs, dims, split.row, attrs.centered != 0, attrs.eps);
  for (const size_t i : {1U, 2U})
    gradients[i] = sum(reshape(gradients[i], split.row.inserted(0, split.rows.numel())), 0);
  return gradients;
}

const OpRegistration layer_norm_ops{&layer_norm_op, &layer_norm_backward_op};

Tensor normalize_rows(const char* who, const Tensor& x, const Shape& row, const Tensor& weight,
                      const Tensor& bias, bool centered, double eps) {
  check_norm_input(who, x, eps);
  if (row.empty() || RowSplit(x.shape(), row.rank()).row != row) {
    fail(who, "the input's shape {} must end in the normalized shape {}, of at least one dim", x.shape(),
         row);
  }
  // Through f32 here, and not in apply_op(), so that the saved statistics are not rounded.
  const Tensor wide = widened(x);
  const DType dtype = wide.dtype();
  return apply_op(layer_norm_op,
                  {wide, norm_parameter(who, "weight", weight, row, dtype),
                   norm_parameter(who, "bias", bias, row, dtype)},
                  LayerNormAttrs{row.rank(), centered ? 1 : 0, eps})
      .to(x.dtype());
}

Shape shape_of_weight(const char* who, const Tensor& weight) {
  if (!weight.defined()) fail(who, "needs a weight, or else the normalized shape");
  return weight.shape();
}

}  // namespace

constexpr Op layer_norm_op{.name = "layer_norm",
                           .check = check_layer_norm,
                           .choose = choose_layer_norm,
                           .backward = [](Backward& b) { differentiate_norm(layer_norm_backward_op, b); },
                           .saves_inputs = bits(0, 1),
                           .saves_results = bits(1, 2),
                           .auxiliary_results = bits(1, 2)};
constexpr Op layer_norm_backward_op{.name = "layer_norm_backward",
                                    .check = check_layer_norm_backward,
                                    .choose = choose_layer_norm_backward,
                                    .decompose = decompose_layer_norm_backward};

}  // namespace spool::detail

namespace spool {

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, LayerNormOptions options) {
  return layer_norm(x, detail::shape_of_weight("layer_norm", weight), weight, bias, options);
}
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  LayerNormOptions options) {
  return detail::normalize_rows("layer_norm", x, normalized_shape, weight, bias, true, options.eps);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, RmsNormOptions options) {
  return rms_norm(x, detail::shape_of_weight("rms_norm", weight), weight, options);
}
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                RmsNormOptions options) {
  detail::require_defined("rms_norm", x);
  const double eps = options.eps.value_or(x.dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON);
  return detail::normalize_rows("rms_norm", x, normalized_shape, weight, {}, false, eps);
}

}  // namespace spool
