#include "compiler/record/verify.hpp"

#include <algorithm>

namespace spool::detail {
namespace {

class Comparison {
 public:
  Comparison(const ValueGraph& planned, const ValueGraph& fresh) : planned_(planned), fresh_(fresh) {}

  bool operator()(ValueId a, ValueId b) const { return (*this)(planned_.values[a], fresh_.values[b]); }
  bool operator()(const Value& a, const Value& b) const {
    if (!a.present() || !b.present()) return a.present() == b.present();
    const Buffer& first = planned_.buffers[a.buffer];
    const Buffer& second = fresh_.buffers[b.buffer];
    // A length that the plan follows may be one that the new recording has fixed, such as 1.
    if (a.offset != b.offset || (a.type != b.type && !first.flexible) || first.kind != second.kind)
      return false;
    if (first.kind != Buffer::Kind::lasting) return a.buffer == b.buffer;
    const Storage& x = *first.storage;
    const Storage& y = *second.storage;
    return x.data == y.data || (x.constant && y.constant && x.bytes == y.bytes && x.device == Device::cpu &&
                                std::equal(x.data, x.data + x.bytes, y.data));
  }

 private:
  const ValueGraph& planned_;
  const ValueGraph& fresh_;
};

}  // namespace

std::string first_difference(const Recording& planned, const Recording& fresh) {
  const Comparison same(planned.graph, fresh.graph);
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
  if (!std::ranges::equal(planned.graph.outputs, fresh.graph.outputs, same))
    return "it returns or leaves other tensors";
  const auto effect = [](const Subject& subject) {
    return std::tuple(TensorImpl::of(subject.tensor), subject.leaves_requires_grad, subject.clears_grad);
  };
  const auto flag_left = [](const FlagUse& use) { return std::pair(use.flag, use.left); };
  const auto has_effect = [](const Subject& subject) {
    return subject.leaves_requires_grad || subject.clears_grad;
  };
  const auto changed = [&](const Recording& recording) {
    std::vector<Subject> subjects;
    std::ranges::copy_if(recording.subjects, std::back_inserter(subjects), has_effect);
    return subjects;
  };
  if (fresh.reassigns || !std::ranges::equal(changed(planned), changed(fresh), {}, effect, effect) ||
      !std::ranges::equal(planned.flags, fresh.flags, {}, flag_left, flag_left)) {
    return "it changes other gradients, modes or variables";
  }
  return {};
}

}  // namespace spool::detail
