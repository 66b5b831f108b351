// Operators that make values: constants, ranges and random numbers; and If, whose branches Program runs.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

Compute constant_node(Setup& n) {
  const Tensor value = n.has("value_int")      ? tensor({n.get<int64_t>("value_int")}, {})
                       : n.has("value_ints")   ? tensor(n.get<Ints>("value_ints"))
                       : n.has("value_float")  ? tensor({n.get<double>("value_float")}, {}).to(DType::f32)
                       : n.has("value_floats") ? tensor(n.get<Reals>("value_floats")).to(DType::f32)
                                               : n.get<Tensor>("value");
  seal(value);
  return [=](const Args& /*a*/) { return value; };
}

Compute constant_of_shape_node(Setup& n) {
  const Tensor given = n.has("value") ? n.get<Tensor>("value") : zeros({});
  if (given.numel() != 1) refuse("a value of shape {}", given.shape());
  const Number value =
      is_floating(given.dtype()) ? Number(given.item<double>()) : Number(given.item<int64_t>());
  return [value, dtype = given.dtype()](const Args& a) {
    const Ints shape = a.ints(0);
    a.require_size(shape);
    return expand(full({}, value, a.dtype(dtype), a.device()), shape);
  };
}

Compute eye_like_node(Setup& n) {
  return [dtype = n.dtype("dtype"), k = n.integer("k", 0)](const Args& a) {
    const Tensor like = a[0];
    require_rank("the input", like, 2);
    const Tensor offsets =
        a.table(counting(0, like.size(1))) - unsqueeze(a.table(counting(0, like.size(0))), 1);
    return eq(offsets, k).to(dtype ? a.dtype(*dtype) : like.dtype());
  };
}

Tensor range(const Args& a) {
  const DType dtype = a[0].dtype();
  const Number start = a.number(0), limit = a.number(1), step = a.number(2);
  double steps = (limit.real() - start.real()) / step.real();
  if (!std::isfinite(steps))
    refuse("steps of {} do not lead from {} to {}", step.real(), start.real(), limit.real());
  steps = std::clamp(std::ceil(steps), 0.0, 0x1p62);
  a.require_size({static_cast<int64_t>(steps)});
  const bool is_empty =
      step.dtype() == DType::i64 && limit.dtype() == DType::i64
          ? (step.integer() > 0 ? limit.integer() <= start.integer() : limit.integer() >= start.integer())
          : steps == 0;
  return arange(start, is_empty ? start : limit, step, dtype, a.device());
}

/// None of these reads `seed`, and so they refuse it: Spool cannot give the numbers that it stands for.
template <bool is_normal, bool is_like>
Compute random_node(Setup& n) {
  const double shift = n.real(is_normal ? "mean" : "low", 0);
  const double scale = is_normal ? n.real("scale", 1) : n.real("high", 1) - shift;
  return [=, given = n.dtype("dtype"), sizes = is_like ? Ints() : n.get<Ints>("shape")](const Args& a) {
    const Shape shape = is_like ? a[0].shape() : Shape(sizes);
    const DType dtype = is_like && !given ? a[0].dtype() : a.dtype(given.value_or(DType::f32));
    a.require_size(shape);
    return (is_normal ? randn : rand)(shape, dtype, a.device()) * scale + shift;
  };
}

Compute bernoulli_node(Setup& n) {
  return [dtype = n.dtype("dtype")](const Args& a) {
    return bernoulli(a[0]).to(dtype ? a.dtype(*dtype) : a[0].dtype());
  };
}

Compute multinomial_node(Setup& n) {
  return [dtype = n.dtype("dtype").value_or(DType::i32), count = n.integer("sample_size", 1)](const Args& a) {
    require_rank("the input", a[0], 2);
    a.require_size({a[0].size(0), count});
    return multinomial(softmax(a[0], 1), count, true).to(dtype);
  };
}

Compute dropout_node(Setup& n) {
  n.require_one_of("ratio", 1);
  const bool is_seeded = n.has("seed");
  n.integer("seed", 0);
  return [is_seeded, fixed = n.real("ratio", 0.5), wants_mask = n.wants(1),
          opset = n.opset()](const Args& a) -> Outputs {
    // A constant only tells in which mode the model was exported.
    const bool is_asked = a.has(2) && !a.is_known(2);
    const bool is_on = is_asked ? a.integer(2) != 0 : a.is_training();
    a.skip(1);
    a.skip(2);
    const double ratio = !is_on ? 0 : a.has(1) ? a.number(1).real() : fixed;
    if (is_asked && is_seeded && ratio != 0) refuse("Spool cannot give the mask that its seed stands for");
    const Tensor x = a[0];
    if (!wants_mask) return dropout(x, ratio);
    const Tensor factors = dropout(ones_like(x), ratio);
    return {x * factors, ne(factors, 0).to(opset < 10 ? x.dtype() : DType::boolean)};
  };
}

Compute if_node(Setup& n) {
  for (const char* name : {"else_branch", "then_branch"}) {
    const Graph& branch = *n.get<Subgraph>(name);
    if (!branch.inputs.empty() || branch.outputs.size() != n.output_count())
      refuse("its {} must have no inputs and {} outputs", name, n.output_count());
  }
  return {};
}

constexpr Operator source_rows[] = {{"Bernoulli", bernoulli_node, {}, 1, Kind::random},
                                    {"Constant", constant_node, {0}},
                                    {"ConstantOfShape", constant_of_shape_node},
                                    {"Dropout", dropout_node, {1, 3, 2}, 7, Kind::random},
                                    {"EyeLike", eye_like_node},
                                    {"If", if_node, {1, 1, any_number}, 1, Kind::branch},
                                    {"Multinomial", multinomial_node, {}, 1, Kind::random},
                                    {"RandomNormal", random_node<true, false>, {0}, 1, Kind::random},
                                    {"RandomNormalLike", random_node<true, true>, {}, 1, Kind::random},
                                    {"RandomUniform", random_node<false, false>, {0}, 1, Kind::random},
                                    {"RandomUniformLike", random_node<false, true>, {}, 1, Kind::random},
                                    {"Range", plain<range>, {3}}};

}  // namespace

Operators source_operators() { return source_rows; }

}  // namespace spool::detail::onnx
