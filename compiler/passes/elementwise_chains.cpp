#include <algorithm>

#include "compiler/internal/fused.hpp"
#include "compiler/internal/passes.hpp"

namespace spool::detail {
namespace {

bool touches(const std::vector<Value>& values, BufferId buffer) {
  return buffer != no_buffer && std::ranges::find(values, buffer, &Value::buffer) != values.end();
}

bool holds(const std::vector<Value>& values, const Value& value) {
  return std::ranges::find(values, value) != values.end();
}

/// Whether some of `values` is another view of the same buffer, whose elements would be at other places.
bool has_other_view(const std::vector<Value>& values, const Value& value) {
  return std::ranges::any_of(
      values, [&](const Value& other) { return other.buffer == value.buffer && other != value; });
}

/// Elementwise instructions of one shape that are held back to run as one.
class OpenChain {
 public:
  OpenChain(Graph& graph, const Uses& uses) : graph_(graph), uses_(uses) {}

  bool can_take(const Instruction& next) const {
    if (places_.empty()) return true;
    const Value& result = next.results[0];
    if (result.type.shape != written_[0].type.shape) return false;
    if (read_.size() + written_.size() + next.inputs.size() >= Chain::most_slots) return false;
    if (touches(written_, result.buffer) || has_other_view(read_, result)) return false;
    bool connected = false;
    for (const Value& input : next.inputs) {
      if (has_other_view(written_, input)) return false;
      connected |= holds(written_, input) || (holds(read_, input) && input.type.numel == result.type.numel);
    }
    return connected;
  }

  /// Whether `next` could not run ahead of the chain.
  bool conflicts_with(const Instruction& next) const {
    return std::ranges::any_of(next.inputs,
                               [&](const Value& input) { return touches(written_, input.buffer); }) ||
           std::ranges::any_of(next.results, [&](const Value& result) {
             return touches(written_, result.buffer) || touches(read_, result.buffer);
           });
  }

  void take(size_t place) {
    for (const Value& input : graph_.code[place].inputs) {
      if (!holds(written_, input) && !holds(read_, input)) read_.push_back(input);
    }
    written_.push_back(graph_.code[place].results[0]);
    places_.push_back(place);
  }

  void flush(std::vector<Instruction>& code) {
    if (!places_.empty()) code.push_back(places_.size() == 1 ? std::move(graph_.code[places_[0]]) : fused());
    places_.clear();
    read_.clear();
    written_.clear();
  }

 private:
  bool stays_inside(const Value& value) const {
    const auto is_member = [&](size_t place) { return std::ranges::binary_search(places_, place); };
    return uses_.producer(value.buffer) && !uses_.is_output(value.buffer) &&
           std::ranges::all_of(uses_.readers(value.buffer), is_member);
  }

  Instruction fused() {
    Instruction instruction{&elementwise_chain_op, {}, read_, {}};
    // The last step's result is always a real one, so that a chain with a single result writes it last.
    const auto is_result = [&](size_t i) { return i + 1 == written_.size() || !stays_inside(written_[i]); };
    for (size_t i = 0; i < written_.size(); ++i) {
      if (is_result(i)) instruction.results.push_back(written_[i]);
    }
    const auto chain = std::make_shared<Chain>();
    chain->slot_count = read_.size() + instruction.results.size();
    size_t next_result = read_.size();
    for (size_t i = 0; i < places_.size(); ++i) {
      Chain::Step& step = chain->steps.emplace_back(Chain::Step{std::move(graph_.code[places_[i]])});
      const Instruction& member = step.instruction;
      for (size_t k = 0; k < member.inputs.size(); ++k) {
        const auto maker =
            static_cast<size_t>(std::ranges::find(written_, member.inputs[k]) - written_.begin());
        step.inputs[k] =
            maker < i ? chain->steps[maker].result
                      : static_cast<uint8_t>(std::ranges::find(read_, member.inputs[k]) - read_.begin());
      }
      step.result = static_cast<uint8_t>(is_result(i) ? next_result++ : chain->slot_count++);
    }
    instruction.attrs.owner = chain;
    return instruction;
  }

  Graph& graph_;
  const Uses& uses_;
  std::vector<size_t> places_;
  std::vector<Value> read_;     ///< From outside the chain.
  std::vector<Value> written_;  ///< One for each member.
};

bool is_chainable(const Graph& graph, const Instruction& instruction) {
  const auto is_flexible = [&](const Value& value) { return graph.buffers[value.buffer].flexible; };
  // A skipped step leaves out what writes state, and would lose the chain's other results.
  if (graph.may_skip && graph.writes_state(instruction)) return false;
  return instruction.op->block != nullptr && instruction.results[0].type.numel > 0 &&
         !is_flexible(instruction.results[0]) && std::ranges::none_of(instruction.inputs, is_flexible);
}

}  // namespace

void fuse_elementwise_chains(Rewriter& rewriter) {
  if (!rewriter.target.has_kernel(elementwise_chain_op)) return;
  Graph& graph = rewriter.graph;
  OpenChain chain(graph, rewriter.uses());
  std::vector<Instruction> code;
  code.reserve(graph.code.size());
  for (size_t place = 0; place < graph.code.size(); ++place) {
    Instruction& next = graph.code[place];
    const bool chainable = is_chainable(graph, next) && rewriter.can_fuse(next);
    if (chainable ? !chain.can_take(next) : chain.conflicts_with(next)) chain.flush(code);
    if (chainable) {
      chain.take(place);
    } else {
      code.push_back(std::move(next));
    }
  }
  chain.flush(code);
  graph.code = std::move(code);
  rewriter.note_edit();
}

}  // namespace spool::detail
