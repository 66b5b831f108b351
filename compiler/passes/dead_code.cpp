#include <algorithm>

#include "compiler/internal/passes.hpp"

namespace spool::detail {

void remove_dead_code(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  std::vector<bool> read_later(graph.buffers.size());
  for (const Value& output : graph.outputs) read_later[output.buffer] = true;
  for (auto instruction = graph.code.rbegin(); instruction != graph.code.rend(); ++instruction) {
    const Op& op = *instruction->op;
    const bool needed = op.can_fail || op.has_effects || graph.writes_state(*instruction) ||
                        std::ranges::any_of(instruction->results, [&](const Value& result) {
                          return result.present() && read_later[result.buffer];
                        });
    if (!needed) {
      rewriter.drop(*instruction);
      continue;
    }
    for (const Value& input : instruction->inputs) {
      if (input.present()) read_later[input.buffer] = true;
    }
  }
}

}  // namespace spool::detail
