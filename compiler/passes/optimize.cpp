#include <algorithm>

#include "compiler/internal/passes.hpp"

namespace spool::detail {

bool Rewriter::settle() {
  if (!std::exchange(edited_, false)) return false;
  std::erase_if(graph.code, [](const Instruction& instruction) { return instruction.op == nullptr; });
  uses_.reset();
  return true;
}

void Rewriter::insert_before(Insertions insertions) {
  if (insertions.empty()) return;
  std::ranges::stable_sort(insertions, {}, &Insertions::value_type::first);
  std::vector<Instruction> code;
  code.reserve(graph.code.size() + insertions.size());
  auto next = insertions.begin();
  for (size_t place = 0; place <= graph.code.size(); ++place) {
    for (; next != insertions.end() && next->first == place; ++next) code.push_back(std::move(next->second));
    if (place < graph.code.size()) code.push_back(std::move(graph.code[place]));
  }
  graph.code = std::move(code);
  note_edit();
}

Instruction* Rewriter::sole_follower(const Value& value) {
  const std::optional<size_t> place = uses().sole_consumer(value.buffer);
  if (!place || graph.code[*place].op == nullptr || !graph.covers_buffer(value)) return nullptr;
  const auto is_own = [&](const Value& result) { return uses().producer(result.buffer) == place; };
  return std::ranges::all_of(graph.code[*place].results, is_own) ? &graph.code[*place] : nullptr;
}

void simplify(Rewriter& rewriter) {
  for (const auto pass :
       {remove_dead_code, forward_copies, merge_common_subexpressions, hoist_checks, hasten_updates})
    rewriter.run(pass);
}

void optimize(Graph& graph, const Target& target) {
  Rewriter rewriter(graph, target);
  simplify(rewriter);
  for (const auto pass : {fuse_softmax_into_losses, skip_unit_seeds}) {
    if (rewriter.run(pass)) rewriter.run(remove_dead_code);
  }
  target.before_fusion(rewriter);
  for (const auto pass : {fuse_product_adds, fuse_product_activations, fuse_product_update})
    rewriter.run(pass);
  target.after_fusion(rewriter);
  // Last, since no other pattern can see into a chain.
  rewriter.run(fuse_elementwise_chains);
}

}  // namespace spool::detail
