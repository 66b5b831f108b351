#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/pool.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/sort.hpp>
#include <spool/ops/views.hpp>

#include <cmath>
#include <limits>

#include "core/internal/dtypes.hpp"
#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor&, const DimList&, bool);

Tensor as_real(const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(DType::f64); }

Tensor reduce_l1(const Tensor& x, const DimList& dims, bool keep) { return sum(abs(x), dims, keep); }
Tensor reduce_l2(const Tensor& x, const DimList& dims, bool keep) { return norm(as_real(x), 2, dims, keep); }
Tensor reduce_log_sum(const Tensor& x, const DimList& dims, bool keep) {
  return log(sum(as_real(x), dims, keep));
}
Tensor reduce_mean(const Tensor& x, const DimList& dims, bool keep) { return mean(as_real(x), dims, keep); }
Tensor reduce_sum_square(const Tensor& x, const DimList& dims, bool keep) {
  return sum(square(x), dims, keep);
}

/// The extreme of nothing is the dtype's other extreme.
template <bool is_max>
Tensor reduce_extreme(const Tensor& x, const DimList& dims, bool keep) {
  if (x.numel() > 0) return is_max ? amax(x, dims, keep) : amin(x, dims, keep);
  const Number start =
      is_floating(x.dtype()) ? Number(is_max ? -HUGE_VAL : HUGE_VAL) : visit_dtype(x.dtype(), []<class T>(T) {
        return Number(is_max ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max());
      });
  return full(sum(x, dims, keep).shape(), start, x.dtype(), x.device());
}

Compute reduction_by(Reducer reducer, Setup& n) {
  n.require_one_of("axes", 1);
  return [reducer, fixed = n.ints("axes"), keep = n.flag("keepdims", true),
          may_skip = n.flag("noop_with_empty_axes")](const Args& a) {
    const Tensor x = a[0];
    const Shape dims = axes_of(a.ints(1, fixed), x.dim());
    return (dims.empty() && may_skip ? reducer(unsqueeze(x, -1), -1, false) : reducer(x, dims, keep))
        .to(x.dtype());
  };
}
template <Reducer reducer>
Compute reduce_node(Setup& n) {
  return reduction_by(reducer, n);
}

Shape spatial_dims(const Tensor& x) {
  if (x.dim() < 3) refuse("needs [batch, channels, ...], got {}", x.shape());
  return counting(2, x.dim());
}
Tensor global_average(const Args& a) {
  const Tensor x = a[0];
  return x.dim() == 4 ? adaptive_avg_pool2d(x, 1) : mean(x, spatial_dims(x), true);
}
Tensor global_max(const Args& a) { return amax(a[0], spatial_dims(a[0]), true); }
Compute global_lp_pool_node(Setup& n) {
  return [p = static_cast<double>(n.integer("p", 2))](const Args& a) {
    return norm(a[0], p, spatial_dims(a[0]), true);
  };
}

template <bool is_max>
Compute arg_extreme_node(Setup& n) {
  return [axis = n.integer("axis", 0), keep = n.flag("keepdims", true),
          is_last = n.flag("select_last_index")](const Args& a) {
    const int64_t dim = axis_of(axis, a[0].dim());
    const Tensor x = is_last ? flip(a[0], dim) : a[0];
    const Tensor place = is_max ? argmax(x, dim, keep) : argmin(x, dim, keep);
    return is_last ? x.size(dim) - 1 - place : place;
  };
}

Compute top_k_node(Setup& n) {
  n.flag("sorted");  // Otherwise any order will do.
  return [fixed = n.has_input(1) ? 0 : n.get<int64_t>("k"), axis = n.integer("axis", -1),
          largest = n.flag("largest", true)](const Args& a) -> Outputs {
    const auto [values, indices] =
        topk(a[0], a.has(1) ? a.integer(1) : fixed, axis_of(axis, a[0].dim()), largest);
    return {values, indices};
  };
}

template <bool is_product>
Compute running_node(Setup& n) {
  return [is_exclusive = n.flag("exclusive"), is_reversed = n.flag("reverse")](const Args& a) {
    const int64_t dim = axis_of(a.integer(1), a[0].dim());
    Tensor x = is_reversed ? flip(a[0], dim) : a[0];
    if (is_exclusive && x.size(dim) > 0)
      x = cat({full_like(slice(x, dim, 0, 1), is_product ? 1 : 0), slice(x, dim, 0, -1)}, dim);
    x = (is_product ? cumprod(x, dim) : cumsum(x, dim)).to(x.dtype());
    return is_reversed ? flip(x, dim) : x;
  };
}

Tensor hardmax(const Tensor& x, int64_t dim) {
  const Tensor places = along(arange(x.size(dim), DType::i64, x.device()), dim, x.dim());
  return eq(places, argmax(x, dim, true)).to(x.dtype());
}

/// Before opset 13, these work on all dims from the axis on together.
template <Tensor (*function)(const Tensor&, int64_t)>
Compute softmax_node(Setup& n) {
  const bool flattens = n.opset() < 13;
  return [flattens, axis = n.integer("axis", flattens ? 1 : -1)](const Args& a) {
    const Tensor x = a[0];
    const int64_t dim = axis_of(axis, x.dim());
    return flattens && dim < x.dim() - 1 ? reshape(function(flatten(x, dim), dim), x.shape())
                                         : function(x, dim);
  };
}

constexpr Operator reduce_rows[] = {{"ArgMax", arg_extreme_node<true>},
                                    {"ArgMin", arg_extreme_node<false>},
                                    {"CumProd", running_node<true>, {2}},
                                    {"CumSum", running_node<false>, {2}},
                                    {"GlobalAveragePool", plain<global_average>},
                                    {"GlobalLpPool", global_lp_pool_node},
                                    {"GlobalMaxPool", plain<global_max>},
                                    {"Hardmax", softmax_node<hardmax>},
                                    {"LogSoftmax", softmax_node<log_softmax>},
                                    {"ReduceL1", reduce_node<reduce_l1>, {1, 2}},
                                    {"ReduceL2", reduce_node<reduce_l2>, {1, 2}},
                                    {"ReduceLogSum", reduce_node<reduce_log_sum>, {1, 2}},
                                    {"ReduceLogSumExp", reduce_node<logsumexp>, {1, 2}},
                                    {"ReduceMax", reduce_node<reduce_extreme<true>>, {1, 2}},
                                    {"ReduceMean", reduce_node<reduce_mean>, {1, 2}},
                                    {"ReduceMin", reduce_node<reduce_extreme<false>>, {1, 2}},
                                    {"ReduceProd", reduce_node<prod>, {1, 2}},
                                    {"ReduceSum", reduce_node<sum>, {1, 2}},
                                    {"ReduceSumSquare", reduce_node<reduce_sum_square>, {1, 2}},
                                    {"Softmax", softmax_node<softmax>},
                                    {"TopK", top_k_node, {1, 2, 2}}};

}  // namespace

Operators reduce_operators() { return reduce_rows; }

}  // namespace spool::detail::onnx
