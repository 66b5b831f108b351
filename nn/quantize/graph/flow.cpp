#include "nn/quantize/graph/flow.hpp"

#include <spool/ops/views.hpp>

#include <algorithm>

#include "ops/internal/matmul.hpp"

namespace spool::detail {

constexpr Op flow_reshape_op{
    .name = "reshape",
    .decompose = [](Inputs in, const Attrs& attrs) { return TensorList{reshape(in[0], attrs.as<Shape>())}; },
    .keeps_half = true};
constexpr Op flow_rounding_op{.name = "fake_quantize", .decompose = [](Inputs in, const Attrs& attrs) {
                                return TensorList{fake_quantize(in[0], attrs.as<Quantization>())};
                              }};

Attrs Flow::Step::attrs_for(int64_t batch) const {
  Attrs sized = attrs;
  auto* bytes = const_cast<std::byte*>(sized.bytes().data());
  for (size_t i = 0; i < growth.size(); ++i, bytes += 8) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, 8);
    word += static_cast<uint64_t>(batch - 2) * growth[i];
    std::memcpy(bytes, &word, 8);
  }
  return sized;
}

TensorList Flow::Step::apply(TensorList operands, const Attrs& settings) const {
  if (op->view != nullptr && !is_view()) {
    const Tensor whole = operands[0].clone();
    apply_op(*op, {whole}, settings).copy_(operands[1]);
    return {whole};
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].defined()) continue;
    // A flow has none of the copies that served to give an op the strides that it needs.
    const bool takes_any = !op->strided || op->block != nullptr || (op == &product_op && i < 2);
    if (i < op->updates || (!takes_any && !operands[i].is_contiguous())) operands[i] = operands[i].clone();
  }
  return apply_all(*op, operands, settings);
}

Flow::Id Flow::add(Value value) {
  values.push_back(std::move(value));
  return values.size() - 1;
}

void Flow::prune() {
  std::vector<bool> used(values.size());
  for (const Id id : outputs) used[id] = true;
  std::vector<Step> needed;
  for (; !steps.empty(); steps.pop_back()) {
    Step& step = steps.back();
    const bool is_check = step.op->has_effects || (step.op->can_fail && step.results.empty());
    if (!is_check && std::ranges::none_of(step.results, [&](Id id) { return used[id]; })) continue;
    step.last_uses.clear();
    for (const Id id : step.inputs) {
      if (!used[id]) step.last_uses.push_back(id);
      used[id] = true;
    }
    needed.push_back(std::move(step));
  }
  steps.assign(needed.rbegin(), needed.rend());
  for (Id id = 0; id < values.size(); ++id) {
    if (!used[id]) values[id].tensor = Tensor();
  }
}

std::vector<Tensor> Flow::run(std::vector<Tensor> slots, int64_t batch,
                              const std::function<void(Id, const Tensor&)>& visit) const {
  for (const Step& step : steps) {
    TensorList operands;
    operands.reserve(step.inputs.size());
    for (const Id id : step.inputs) operands.push_back(slots[id]);
    for (const Id id : step.last_uses) slots[id] = Tensor();
    TensorList results = step.apply(std::move(operands), step.attrs_for(batch));
    for (size_t i = 0; i < step.results.size(); ++i) {
      if (step.results[i] == 0) continue;
      if (visit) visit(step.results[i], results[i]);
      slots[step.results[i]] = std::move(results[i]);
    }
  }
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (const Id id : outputs) results.push_back(id != 0 ? slots[id].contiguous() : Tensor());
  return results;
}

std::map<Flow::Id, Tensor> Flow::functions_of(Id source, const Tensor& given) const {
  std::map<Id, Tensor> known{{source, given}};
  for (const Step& step : steps) {
    const auto is_known = [&](Id id) { return known.contains(id); };
    if (step.op->block == nullptr || std::ranges::none_of(step.inputs, is_known) ||
        !std::ranges::all_of(step.inputs, [&](Id id) { return is_known(id) || is_scalar(id); }) ||
        values[step.results[0]].shape != values[source].shape) {
      continue;
    }
    TensorList operands;
    operands.reserve(step.inputs.size());
    for (const Id id : step.inputs)
      operands.push_back(is_known(id) ? known[id] : reshape(values[id].tensor, {}));
    known[step.results[0]] = step.apply(operands, step.attrs)[0];
  }
  return known;
}

}  // namespace spool::detail
