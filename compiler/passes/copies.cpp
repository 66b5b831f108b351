#include "compiler/internal/passes.hpp"
#include "compiler/passes/redirects.hpp"
#include "ops/internal/copy.hpp"

namespace spool::detail {

void forward_copies(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  Redirects redirects(graph);
  for (size_t place = 0; place < graph.code.size(); ++place) {
    Instruction& copy = graph.code[place];
    redirects.apply(copy.inputs);
    if (copy.op != &copy_op) continue;
    const Value& from = copy.inputs[0];
    const Value& to = copy.results[0];
    if (from.type != to.type || !uses.producer(to.buffer) || !graph.covers_buffer(to)) continue;
    if (uses.written_between(from.buffer, place, graph.code.size())) continue;
    // Outputs may be copied onto arguments or state, so they must not be read from there.
    if (uses.is_output(to.buffer) && graph.buffers[from.buffer].kind != Buffer::Kind::temporary) continue;
    redirects.add(to.buffer, from);
    rewriter.drop(copy);
  }
  redirects.apply(graph.outputs);
}

}  // namespace spool::detail
