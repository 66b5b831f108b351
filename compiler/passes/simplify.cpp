#include "compiler/internal/passes.hpp"
#include "compiler/internal/target.hpp"

namespace spool::detail {

void simplify(Graph& graph) {
  remove_dead_code(graph);
  forward_copies(graph);
  merge_common_subexpressions(graph);
  hoist_checks(graph);
  hasten_updates(graph);
}

void optimize(Graph& graph, const Target& target) {
  simplify(graph);
  target.before_fusion(graph);
  target.after_fusion(graph);
}

}  // namespace spool::detail
