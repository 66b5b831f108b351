#include "compiler/internal/guards.hpp"

#include <algorithm>

namespace spool::detail {
namespace {

bool is_same_value(const Frame& planned, const Value& a, const Frame& fresh, const Value& b) {
  if (!a.present() || !b.present()) return a.present() == b.present();
  const Buffer& first = planned.buffers[a.buffer];
  const Buffer& second = fresh.buffers[b.buffer];
  // A length that the plan follows may be one that the new recording has fixed, such as 1.
  if (a.offset != b.offset || (a.type != b.type && !first.flexible) || first.kind != second.kind)
    return false;
  if (first.kind != Buffer::Kind::lasting) return a.buffer == b.buffer;
  const Storage& x = *first.storage;
  const Storage& y = *second.storage;
  return x.data == y.data || (x.constant && y.constant && x.bytes == y.bytes && x.device == Device::cpu &&
                              std::equal(x.data, x.data + x.bytes, y.data));
}

/// What a replay does to gradients and modes.
auto effects_of(const Recording& recording) {
  std::vector<std::tuple<const void*, std::optional<bool>, bool>> effects;
  for (const Subject& subject : recording.subjects) {
    if (subject.leaves_requires_grad || subject.clears_grad)
      effects.emplace_back(TensorImpl::of(subject.tensor), subject.leaves_requires_grad, subject.clears_grad);
  }
  for (const FlagUse& use : recording.flags) effects.emplace_back(use.flag.get(), use.left, false);
  return effects;
}

}  // namespace

std::string first_difference(const Recording& planned, const Recording& fresh) {
  const auto same_value = [&](const Value& a, const Value& b) {
    return is_same_value(planned.graph, a, fresh.graph, b);
  };
  const auto same = [&](ValueId a, ValueId b) {
    return same_value(planned.graph.values[a], fresh.graph.values[b]);
  };
  const auto is_same = [&](const Operation& a, const Operation& b) {
    // Each recording of a host call has an Op of its own.
    return std::string_view(a.op->name) == b.op->name && a.attrs == b.attrs &&
           std::ranges::equal(a.inputs, b.inputs, same) && std::ranges::equal(a.results, b.results, same);
  };
  const auto [before, now] = std::ranges::mismatch(planned.graph.operations, fresh.graph.operations, is_same);
  const auto text_at = [](const ValueGraph& graph, auto place) {
    return place != graph.operations.end() ? describe(graph, *place) : "nothing more";
  };
  if (before != planned.graph.operations.end() || now != fresh.graph.operations.end()) {
    const std::string was = text_at(planned.graph, before);
    const std::string is = text_at(fresh.graph, now);
    return was == is ? was + " takes other tensors or host values" : "it did " + was + ", and now does " + is;
  }
  if (!std::ranges::equal(planned.graph.outputs, fresh.graph.outputs, same_value))
    return "it returns or leaves other tensors";
  if (fresh.reassigns || effects_of(planned) != effects_of(fresh))
    return "it changes other gradients, modes or variables";
  return {};
}

}  // namespace spool::detail
