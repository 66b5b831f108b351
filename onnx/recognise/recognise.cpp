// Finds the ops that exporters spell in many small operators. Only the last node of each is replaced, so
// whatever else reads the others, such as an output, still gets them. No shape is known here, so the
// operators in operators/recognised.cpp look at those when they run.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/operators/operator.hpp"
#include "onnx/recognise/terms.hpp"
#include "onnx/src/passes.hpp"

namespace spool::detail::onnx {
namespace {

using Found = std::optional<Node>;

Found one_of_onnx(const char* op, const Term& x, Attributes attributes = {}) {
  return Node{op, {x.name()}, {}, std::move(attributes), {}, {}, newest_opset};
}

Found one_of_spool(const char* op, const std::vector<Term>& inputs, Attributes attributes = {}) {
  Node node{op, {}, {}, std::move(attributes), {}, "spool", 1};
  for (const Term& input : inputs) node.inputs.push_back(input.name());
  return node;
}

/// The operand of `x * x` or `Pow(x, 2)`.
Term root_of_square(const Term& y) {
  if (y.operand("Pow", 1).is_number(2)) return y.operand("Pow");
  return y.operand("Mul", 0) == y.operand("Mul", 1) ? y.operand("Mul") : Term();
}

/// The two other factors of `a * b * factor`, however it is bracketed, in both orders.
std::vector<std::pair<Term, Term>> factors_beside(const Term& y, double factor) {
  std::vector<std::pair<Term, Term>> found;
  for (const auto& both : y.without_factor(factor).pairs("Mul")) found.push_back(both);
  for (const auto& [a, b] : y.pairs("Mul"))
    found.insert(found.end(), {{a.without_factor(factor), b}, {a, b.without_factor(factor)}});
  return found;
}

bool is_gelus_cubic(const Term& y, const Term& x) {
  constexpr double factor = 0.044715;
  if (const Term cube = y.without_factor(factor); cube.operand("Pow") == x)
    return cube.operand("Pow", 1).is_number(3);
  return std::ranges::any_of(factors_beside(y, factor), [&](const auto& both) {
    return both.first == x && root_of_square(both.second) == x;
  });
}

/// x * (1 + erf(x / sqrt(2))) / 2, or with tanh(sqrt(2 / pi) * (x + 0.044715 x^3)).
Found find_gelu(const Term& y) {
  for (const auto& [x, gate] : factors_beside(y, 0.5)) {
    const Term curve = gate.beside("Add", 1);
    if (curve.operand("Erf").without_factor(1 / std::numbers::sqrt2) == x) return one_of_onnx("Gelu", x);
    const Term sum = curve.operand("Tanh").without_factor(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    if (is_gelus_cubic(sum.beside("Add", x), x))
      return one_of_onnx("Gelu", x, {{"approximate", std::string("tanh")}});
  }
  return {};
}

/// x * sigmoid(x), and x * hardsigmoid(x) as an operator or as x * relu6(x + 3) / 6.
Found find_swish(const Term& y) {
  for (const auto& [x, gate] : y.pairs("Mul")) {
    if (gate.operand("Sigmoid") == x) return one_of_onnx("Swish", x);
    if (gate.operand("HardSigmoid") != x) continue;
    Setup hard(*gate.facts().node);
    if (hard.real("alpha", 0) == 1.0F / 6 && hard.real("beta", 0.5) == 0.5)
      return one_of_onnx("HardSwish", x);
  }
  for (const auto& [x, gate] : factors_beside(y, 1.0 / 6)) {
    if (gate.operand("Clip").beside("Add", 3) == x && gate.operand("Clip", 1).is_number(0) &&
        gate.operand("Clip", 2).is_number(6))
      return one_of_onnx("HardSwish", x);
  }
  return {};
}

/// The axes of a reduction that keeps them; none for anything else.
Ints kept_axes(const Term& y, std::string_view op) {
  if (!y.operand(op)) return {};
  Setup reduction(*y.facts().node);
  const Tensor given = y.operand(op, 1).constant();
  if (!reduction.flag("keepdims", true)) return {};
  return given.defined() && given.dtype() == DType::i64 ? given.to_vector<int64_t>() : reduction.ints("axes");
}

/// d / sqrt(mean(d^2) + eps), where d is x - mean(x), or x for an RMS norm.
Found find_plain_norm(const Term& y) {
  Term deviation = y.operand("Div"), spread = y.operand("Div", 1);
  for (const auto& [one, inverse] : y.pairs("Mul")) {
    const Term root =
        inverse.operand("Div").is_number(1) ? inverse.operand("Div", 1) : inverse.operand("Reciprocal");
    if (root) deviation = one, spread = root;
  }
  for (const auto& [variance, addend] : spread.operand("Sqrt").pairs("Add")) {
    const Ints axes = kept_axes(variance, "ReduceMean");
    const double eps = addend.number().value_or(-1);
    if (axes.empty() || !(eps >= 0) || root_of_square(variance.operand("ReduceMean")) != deviation) continue;
    const Term x = deviation.operand("Sub"), mean = deviation.operand("Sub", 1);
    const bool centered = mean.operand("ReduceMean") == x && kept_axes(mean, "ReduceMean") == axes;
    return one_of_spool("Norm", {centered ? x : deviation, {}, {}},
                        {{"axes", axes}, {"epsilon", eps}, {"centered", int64_t{centered}}});
  }
  return {};
}

/// `inner` of one operand of `op`, with the other, a stored tensor, as one more input.
Found with_stored_input(const Term& y, const char* op, size_t input, Found (*inner)(const Term&)) {
  for (const auto& [part, stored] : y.pairs(op)) {
    Found node = stored.facts().stored != nullptr && part.facts().readers == 1 ? inner(part) : Found();
    if (node) return node->inputs[input] = stored.name(), node;
  }
  return {};
}

Found find_scaled_norm(const Term& y) {
  const Found node = with_stored_input(y, "Mul", 1, find_plain_norm);
  return node ? node : find_plain_norm(y);
}

Found find_shifted_norm(const Term& y) { return with_stored_input(y, "Add", 2, find_scaled_norm); }

Found find_linear(const Term& y) {
  return with_stored_input(y, "Add", 2, [](const Term& product) {
    const Term x = product.operand("MatMul"), weight = product.operand("MatMul", 1);
    return x ? one_of_spool("Linear", {x, weight, {}}) : Found();
  });
}

/// A value times, or over, what is likely to be one number. Exporters compute that from a shape.
struct Scaled {
  explicit Scaled(const Term& y) : value(y) {
    for (const auto& [one, other] : y.pairs("Mul")) {
      if (other.facts().follows_shapes) value = one, factor = other;
    }
    if (y.operand("Div", 1).facts().follows_shapes)
      value = y.operand("Div"), factor = y.operand("Div", 1), divides = 1;
  }
  Term value;
  Term factor;
  int64_t divides = 0;
};

/// The softmax within a guard that gives 0 to a query without keys: PyTorch's, or export_onnx's.
Term guarded_softmax(const Term& y) {
  const Term test = y.operand("Where", 0), weights = y.operand("Where", 2);
  if (!y.operand("Where", 1).is_number(0) || !weights.operand("Softmax")) return {};
  const Term largest = test.beside("Equal", -HUGE_VAL);
  const bool is_by_largest =
      largest.operand("ReduceMax") == weights.operand("Softmax") && weights.facts().node->opset >= 13 &&
      kept_axes(largest, "ReduceMax") == Ints{Setup(*weights.facts().node).integer("axis", -1)};
  return is_by_largest || test.operand("IsNaN") == weights ? weights : Term();
}

/// dropout(softmax(query key * scale + mask)) value
Found find_attention(const Term& y) {
  Term weights = y.operand("MatMul");
  if (weights.facts().readers != 1) return {};
  double dropout = 0;
  if (weights.operand("Dropout")) {
    const Term ratio = weights.operand("Dropout", 1), mode = weights.operand("Dropout", 2);
    dropout = ratio ? ratio.number().value_or(-1) : Setup(*weights.facts().node).real("ratio", 0.5);
    // With a mask that is read, it must run as it stands.
    if (weights.facts().node->outputs.back() != weights.name() &&
        !weights.facts().node->outputs.back().empty())
      return {};
    if (!(dropout >= 0 && dropout <= 1) || (mode && !mode.constant().defined())) return {};
    weights = weights.operand("Dropout");
  }
  if (weights.operand("Cast")) weights = weights.operand("Cast");
  const Term guarded = guarded_softmax(weights);
  if (guarded) weights = guarded;
  const Term scores = weights.operand("Softmax");
  if (!scores) return {};

  std::vector<std::pair<Term, Term>> unmasked_and_masks{{scores, {}}};
  for (const auto& both : scores.pairs("Add")) unmasked_and_masks.push_back(both);
  const bool hides = scores.operand("Where", 1).is_number(-HUGE_VAL);
  if (hides || scores.operand("Where", 2).is_number(-HUGE_VAL))
    unmasked_and_masks.emplace_back(scores.operand("Where", hides ? 2 : 1), scores.operand("Where"));
  for (const auto& [unmasked, mask] : unmasked_and_masks) {
    const Scaled product(unmasked), query(product.value.operand("MatMul")),
        key(product.value.operand("MatMul", 1));
    if (!query.value) continue;
    const Node& softmax = *weights.facts().node;
    const bool flattens = softmax.opset < 13;
    return one_of_spool(
        "Attention",
        {query.value, key.value, y.operand("MatMul", 1), mask, query.factor, key.factor, product.factor},
        {{"divides", Ints{query.divides, key.divides, product.divides}},
         {"axis", Setup(softmax).integer("axis", flattens ? 1 : -1)},
         {"flattens", int64_t{flattens}},
         {"hides", int64_t{hides}},
         {"guarded", int64_t{guarded ? 1 : 0}},
         {"dropout", dropout}});
  }
  return {};
}

}  // namespace

void recognise(Graph& graph) {
  const FactsByName facts = facts_of(graph);
  // From the end, so that the largest form is found first.
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const auto find :
         {find_attention, find_gelu, find_swish, find_shifted_norm, find_scaled_norm, find_linear}) {
      Found whole = find({facts, node->outputs[0]});
      if (!whole) continue;
      whole->outputs = node->outputs;
      whole->name = node->name;
      *node = std::move(*whole);
      break;
    }
  }
  prune(graph);
}

}  // namespace spool::detail::onnx
