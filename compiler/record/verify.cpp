#include "compiler/record/verify.hpp"

#include <algorithm>

namespace spool::detail {
namespace {

class Comparison {
 public:
  Comparison(const Graph& planned, const Graph& fresh) : planned_(planned), fresh_(fresh) {}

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
  const Graph& planned_;
  const Graph& fresh_;
};

}  // namespace

std::string first_difference(const Recording& planned, const Recording& fresh) {
  const Comparison same(planned.graph, fresh.graph);
  const std::vector<Instruction>& before = planned.graph.code;
  const std::vector<Instruction>& now = fresh.graph.code;
  for (size_t place = 0; place < std::max(before.size(), now.size()); ++place) {
    const auto name_in = [&](const std::vector<Instruction>& code) -> std::string_view {
      return place < code.size() ? code[place].op->name : "nothing";
    };
    if (name_in(before) != name_in(now))
      return fmt::format("op {} was {}, and is now {}", place, name_in(before), name_in(now));
    if (before[place].attrs != now[place].attrs ||
        !std::ranges::equal(before[place].inputs, now[place].inputs, same) ||
        !std::ranges::equal(before[place].results, now[place].results, same)) {
      return fmt::format("op {}, {}, has other inputs or settings", place, name_in(now));
    }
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
