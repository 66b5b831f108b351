// The weight of a batch norm with frozen statistics has the gradient sum(g * (z - mean)), for which the
// result z of the convolution before it would have to be kept. But z is linear in that convolution's filters
// W, so
//   sum(g * (z - mean)) = <W, weight_grad(x, g)> - (mean - bias) * sum(g),
// and the filters' own gradient, weight_grad(x, g * scale), is weight_grad(x, g) * scale.
#include <algorithm>
#include <map>

#include "compiler/internal/recompute.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/conv.hpp"
#include "ops/internal/matmul.hpp"
#include "ops/internal/reduce.hpp"

namespace spool::detail {
namespace {

/// The places of the instructions above.
struct NormGradient {
  size_t conv, centering, first_sum, last_sum, scaling, weight_grad;
};

std::optional<NormGradient> norm_gradient_of(const Graph& graph, const Uses& uses, size_t weight_grad) {
  const auto maker = [&](const Value& value, const Op& op) {
    const std::optional<size_t> place = uses.producer(value.buffer);
    return place && graph.code[*place].op == &op && graph.code[*place].results[0] == value ? place
                                                                                           : std::nullopt;
  };
  const auto follower = [&](size_t place, const Op& op) {
    const Value& value = graph.code[place].results[0];
    const std::optional<size_t> next = uses.sole_consumer(value.buffer);
    return next && graph.code[*next].op == &op && graph.code[*next].inputs[0] == value ? next : std::nullopt;
  };
  const Instruction& late = graph.code[weight_grad];
  const Value& scaled = late.inputs[1];
  const Operand per_channel({scaled.type.shape[1], 1, 1}, scaled.type.dtype);
  const std::optional<size_t> scaling = maker(scaled, mul_op);
  if (!scaling || scaled.type.numel == 0 || !uses.producer(late.results[0].buffer)) return {};
  const Value &g = graph.code[*scaling].inputs[0], &scale = graph.code[*scaling].inputs[1];
  if (g.type != scaled.type || scale.type != per_channel) return {};

  for (const size_t weighting : uses.readers(g.buffer)) {
    const Instruction& product = graph.code[weighting];
    if (product.op != &mul_op || product.inputs[0] != g || product.inputs[1].type != g.type) continue;
    const std::optional<size_t> centering = maker(product.inputs[1], sub_op),
                                first = follower(weighting, sum_op);
    if (!centering || !first || graph.code[*first].attrs.as<ReduceAttrs>().first != 2) continue;
    const std::optional<size_t> conv = maker(graph.code[*centering].inputs[0], conv_op),
                                last = follower(*first, sum_op);
    if (!conv || !last || graph.code[*first].attrs.as<ReduceAttrs>().end != 4 ||
        graph.code[*last].attrs.as<ReduceAttrs>().end != 1 || *last > weight_grad) {
      continue;
    }
    const Instruction& forward = graph.code[*conv];
    const Value& mean = graph.code[*centering].inputs[1];
    const auto stays = [&](const Value& value, size_t from, size_t to) {
      return !value.present() || !uses.written_between(value.buffer, from, to);
    };
    if (mean.type == per_channel && forward.attrs == late.attrs && forward.inputs[0] == late.inputs[0] &&
        std::ranges::all_of(forward.inputs, [&](const Value& in) { return stays(in, *conv, *last); }) &&
        stays(late.inputs[0], *conv, weight_grad) && stays(mean, *centering, *last) &&
        stays(g, std::min(*scaling, weighting), weight_grad) && stays(scale, *scaling, weight_grad)) {
      return NormGradient{*conv, *centering, *first, *last, *scaling, weight_grad};
    }
  }
  return {};
}

/// Gives the instructions that come before the last sum, which it replaces, as it does the filters' gradient.
std::vector<Instruction> fold_norm_gradient(Graph& graph, const NormGradient& at) {
  const Instruction& conv = graph.code[at.conv];
  const Value &g = graph.code[at.scaling].inputs[0], &filters = conv.inputs[1];
  const int64_t channels = filters.type.shape[0], taps = filters.type.numel / channels;
  const auto as = [](const Value& value, const Shape& shape) {
    return Value{value.buffer, value.offset, Operand(shape, value.type.dtype)};
  };
  std::vector<Instruction> code;
  const auto add = [&](const Op& op, const Attrs& attrs, std::vector<Value> inputs, const Shape& shape) {
    const Operand type(shape, g.type.dtype);
    const Value result{graph.add_temporary(type.span_bytes(), graph.buffers[g.buffer].device), 0, type};
    code.push_back({&op, attrs, std::move(inputs), {result}});
    return result;
  };
  Value total = g;
  for (const size_t sum : {at.first_sum, at.last_sum})
    total = add(sum_op, graph.code[sum].attrs, {total}, graph.code[sum].results[0].type.shape);
  Value shift = as(graph.code[at.centering].inputs[1], {channels});
  if (conv.inputs.size() > 2 && conv.inputs[2].present())
    shift = add(sub_op, Parameters{}, {shift, conv.inputs[2]}, {channels});
  shift = add(mul_op, Parameters{}, {shift, as(total, {channels})}, {channels});
  const Value unscaled = add(conv_weight_grad_op, conv.attrs, {conv.inputs[0], g}, filters.type.shape);
  const Value dots =
      add(product_op, ProductAttrs{},
          {as(unscaled, {channels, 1, taps}), as(filters, {channels, taps, 1}), {}}, {channels, 1, 1});
  Instruction &sum = graph.code[at.last_sum], &weight_grad = graph.code[at.weight_grad];
  sum = {&sub_op, Parameters{}, {as(dots, {channels}), shift}, {as(sum.results[0], {channels})}};
  weight_grad = {&mul_op,
                 Parameters{},
                 {unscaled, as(graph.code[at.scaling].inputs[1], {channels, 1, 1, 1})},
                 weight_grad.results};
  return code;
}

}  // namespace

void fold_frozen_norm_gradients(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  std::map<size_t, NormGradient> found;
  for (size_t place = 0; place < graph.code.size(); ++place) {
    if (graph.code[place].op != &conv_weight_grad_op) continue;
    if (const auto match = norm_gradient_of(graph, rewriter.uses(), place))
      found.emplace(match->last_sum, *match);
  }
  Rewriter::Insertions added;
  for (const auto& [place, match] : found) {
    for (Instruction& instruction : fold_norm_gradient(graph, match))
      added.emplace_back(place, std::move(instruction));
  }
  rewriter.insert_before(std::move(added));
}

}  // namespace spool::detail
