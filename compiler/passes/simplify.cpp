#include "compiler/internal/passes.hpp"

namespace spool::detail {

void simplify(Graph& graph) {
  remove_dead_code(graph);
  forward_copies(graph);
  merge_common_subexpressions(graph);
  hoist_checks(graph);
  hasten_updates(graph);
}

}  // namespace spool::detail
