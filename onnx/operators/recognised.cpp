// The operators that recognise/ puts in. Each is one op of Spool's where the shapes allow that, and else does
// what the nodes did that it stands for.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/attention.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "onnx/operators/operator.hpp"
#include "ops/internal/matmul.hpp"

namespace spool::detail::onnx {
namespace {

Tensor product_with_bias(const Args& a) {
  const Tensor x = a[0], weight = a[1], bias = a[2];
  const bool fits = x.dim() >= 2 && weight.dim() == 2 && x.size(-1) == weight.size(0) && !x.is_sparse() &&
                    bias.shape() == Shape{weight.size(1)} && x.dtype() == weight.dtype() &&
                    x.dtype() == bias.dtype() && is_floating(x.dtype());
  if (!fits) return matmul(x, weight) + bias;
  // Each way, the gradient comes out in the layout that the stored weight has.
  if (!weight.is_contiguous() || is_half(x.dtype())) return linear(x, weight.t(), bias);
  return apply_op(product_op, {x, weight, bias.contiguous()}, ProductAttrs{});
}

Compute recognised_norm_node(Setup& n) {
  return
      [axes = n.ints("axes"), eps = n.get<double>("epsilon"), centered = n.flag("centered")](const Args& a) {
        const Tensor x = a[0];
        Tensor weight = a[1], bias = a[2], y;
        Ints dims = axes_of(axes, x.dim());
        std::ranges::sort(dims);
        if (dims == counting(x.dim() - std::ssize(dims), x.dim())) {
          const Shape shape = x.shape(), row = Ints(shape.end() - std::ssize(dims), shape.end());
          const auto take = [&](Tensor& t) {
            return t.defined() && t.shape() == row ? std::exchange(t, {}) : Tensor();
          };
          const Tensor own_weight = take(weight);
          y = centered ? layer_norm(x, row, own_weight, weight.defined() ? Tensor() : take(bias), {eps})
                       : rms_norm(x, row, own_weight, {eps});
        } else {
          y = centered ? x - mean(x, Shape(dims), true) : x;
          y = y / sqrt(mean(square(y), Shape(dims), true) + eps);
        }
        if (weight.defined()) y = y * weight;
        return bias.defined() ? y + bias : y;
      };
}

bool broadcasts_to(const Shape& shape, const Shape& whole) {
  return broadcast_shapes("Add", shape, whole) == whole;
}

/// Inputs: query, transposed key, value, mask, and factors of the query, the key and their product.
Compute recognised_attention_node(Setup& n) {
  const Ints divides = n.ints("divides");
  if (divides.size() != 3) refuse("divides has {} values", divides.size());
  return [divides, axis = n.get<int64_t>("axis"), flattens = n.flag("flattens"), hides = n.flag("hides"),
          guarded = n.flag("guarded"), ratio = n.get<double>("dropout")](const Args& a) {
    double scale = 1;
    // Takes a factor into the scale if it can, and else gives it.
    const auto tensor_factor = [&](size_t i) {
      Tensor factor = a[4 + i];
      if (!a.is_known(4 + i) || factor.numel() != 1 || factor.dim() > 1 || a[0].dim() < 2 || a[1].dim() < 2)
        return factor;
      const double number = a.number(4 + i).real();
      if (!(number > 1e-9 && number < 1e9) || !is_floating(factor.dtype())) return factor;
      scale = divides[i] != 0 ? scale / number : scale * number;
      return Tensor();
    };
    const auto times = [&](const Tensor& x, const Tensor& factor, size_t i) {
      return !factor.defined() ? x : divides[i] != 0 ? x / factor : x * factor;
    };
    const Tensor query = times(a[0], tensor_factor(0), 0), key = times(a[1], tensor_factor(1), 1),
                 value = a[2];
    const Tensor last_factor = tensor_factor(2);
    Tensor mask = a[3];
    if (mask.defined() && mask.dtype() == DType::boolean)
      mask = where(hides ? ~mask : mask, 0, full({}, -HUGE_VAL, query.dtype(), query.device()));
    const double dropout_p = a.is_training() ? ratio : 0;

    bool fits = std::min({query.dim(), key.dim(), value.dim()}) >= 2 && !last_factor.defined() &&
                query.dtype() == value.dtype() && query.numel() > 0 && key.numel() > 0;
    if (fits) {
      const Shape scores = broadcast_shapes("MatMul", query.shape().replaced(query.dim() - 1, 1),
                                            key.shape().replaced(key.dim() - 2, 1));
      fits = (axis == -1 || axis == scores.rank() - 1) &&
             (!mask.defined() || broadcasts_to(mask.shape(), scores));
    }
    if (fits) {
      // Without a guard, a query that may see no key gives NaN, and not Spool's 0.
      if (mask.defined() && !guarded) mask = mask + amax(mask.detach(), -1, true) * 0;
      return scaled_dot_product_attention(query, transpose(key, -2, -1), value,
                                          {mask, dropout_p, false, scale});
    }
    Tensor scores = times(matmul(query, key) * scale, last_factor, 2);
    if (mask.defined()) scores = scores + mask;
    const int64_t dim = axis_of(axis, scores.dim());
    Tensor weights = reshape(softmax(flattens ? flatten(scores, dim) : scores, dim), scores.shape());
    if (guarded) weights = where(isnan(weights), 0, weights);
    return matmul(dropout(weights.to(value.dtype()), dropout_p), value);
  };
}

/// Inputs: a tensor, the place of one of its pieces, and perhaps the size of each piece or of all.
Compute piece_node(Setup& n) {
  return [axis = n.integer("axis", 0), keeps_dim = n.flag("keepdims", true)](const Args& a) {
    const Tensor x = a[0];
    const int64_t dim = axis_of(axis, x.dim()), place = a.integer(1);
    if (!a.has(2)) return keeps_dim ? unsqueeze(select(x, dim, place), dim) : select(x, dim, place);
    a.require_size({x.size(dim)});
    const std::vector<Tensor> pieces =
        a[2].dim() == 0 ? split(x, a.integer(2), dim) : split(x, a.ints(2), dim);
    if (place < -std::ssize(pieces) || place >= std::ssize(pieces))
      refuse("there is no piece {} of {}", place, pieces.size());
    return pieces[static_cast<size_t>(place < 0 ? place + std::ssize(pieces) : place)];
  };
}

constexpr Operator recognised_rows[] = {
    {"spool.Attention", recognised_attention_node, {3, 7}, 1, Kind::random},
    {"spool.Linear", plain<product_with_bias>, {3}},
    {"spool.Norm", recognised_norm_node, {1, 3}},
    {"spool.Piece", piece_node, {2, 3}}};

}  // namespace

Operators recognised_operators() { return recognised_rows; }

}  // namespace spool::detail::onnx
