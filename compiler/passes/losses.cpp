#include "compiler/internal/passes.hpp"
#include "core/internal/dtypes.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/loss.hpp"
#include "ops/internal/softmax.hpp"

namespace spool::detail {
namespace {

/// The multiplication by which the backward rule scales a loss's gradient, if that is its only use.
std::optional<size_t> scaling_of(const Graph& graph, const Uses& uses, const Value& gradient) {
  const std::optional<size_t> reader = uses.sole_consumer(gradient.buffer);
  if (!reader) return {};
  const Instruction& scaling = graph.code[*reader];
  const bool scales = scaling.op == &mul_op && scaling.inputs[0] == gradient &&
                      scaling.inputs[1].buffer != gradient.buffer && scaling.results[0].type == gradient.type;
  return scales ? reader : std::nullopt;
}

/// Whether `reader` alone writes its result, to a temporary of its own, which another may then write earlier.
bool owns_result(const Graph& graph, const Uses& uses, size_t reader) {
  const Value& result = graph.code[reader].results[0];
  const std::span<const size_t> readers = uses.readers(result.buffer);
  return uses.producer(result.buffer) == reader && (readers.empty() || readers.front() > reader);
}

/// The backward op of log_softmax is linear in each row, so it may come before a scaling of whole rows.
std::optional<size_t> softmax_backward_behind(const Graph& graph, const Uses& uses, size_t scaling,
                                              const Instruction& log_softmax) {
  const Shape& seed = graph.code[scaling].inputs[1].type.shape;
  const Value& scaled = graph.code[scaling].results[0];
  const std::optional<size_t> reader = uses.sole_consumer(scaled.buffer);
  if (!reader || (!seed.empty() && seed.back() != 1)) return {};
  const Instruction& backward = graph.code[*reader];
  const bool matches = backward.op == &softmax_backward_op && backward.attrs == log_softmax.attrs &&
                       backward.inputs[0] == log_softmax.results[0] && backward.inputs[1] == scaled;
  return matches && owns_result(graph, uses, *reader) ? reader : std::nullopt;
}

void fuse_softmax(Rewriter& rewriter, size_t at) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  Instruction& loss = graph.code[at];
  const Value scores = loss.inputs[0];
  const std::optional<size_t> maker = uses.producer(scores.buffer);
  if (!maker || graph.code[*maker].op != &log_softmax_op) return;
  const Instruction& log_softmax = graph.code[*maker];
  const Value& logits = log_softmax.inputs[0];
  if (log_softmax.results[0] != scores ||
      log_softmax.attrs.as<SoftmaxAttrs>().dim != scores.type.rank() - 1 ||
      uses.written_between(logits.buffer, *maker, at)) {
    return;
  }
  if (loss.results.size() > 1 &&
      (uses.is_output(loss.results[1].buffer) || !uses.readers(loss.results[1].buffer).empty())) {
    const std::optional<size_t> scaling = scaling_of(graph, uses, loss.results[1]);
    if (!scaling) return;
    const std::optional<size_t> backward = softmax_backward_behind(graph, uses, *scaling, log_softmax);
    if (!backward) return;
    graph.code[*scaling].results[0] = graph.code[*backward].results[0];
    rewriter.drop(graph.code[*backward]);
  } else if (uses.sole_consumer(scores.buffer) != at) {
    return;  // the log-probabilities are needed anyway, and picking from them is cheaper
  }
  loss.op = &cross_entropy_op;
  loss.inputs[0] = logits;
  rewriter.note_edit();
}

bool is_all_ones(const Graph& graph, const Value& value) {
  const Ref<Storage>& storage = graph.buffers[value.buffer].storage;
  if (!storage || !storage->constant || storage->bytes != size_of(value.type.dtype)) return false;
  double element = 0;
  convert(storage->data, value.type.dtype, &element, DType::f64, 1);
  return element == 1;
}

}  // namespace

void fuse_softmax_into_losses(Rewriter& rewriter) {
  if (!rewriter.target.has_kernel(cross_entropy_op)) return;
  for (size_t at = 0; at < rewriter.graph.code.size(); ++at) {
    if (rewriter.graph.code[at].op == &nll_loss_op) fuse_softmax(rewriter, at);
  }
}

void skip_unit_seeds(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  for (Instruction& loss : graph.code) {
    if ((loss.op != &cross_entropy_op && loss.op != &nll_loss_op) || loss.results.size() < 2) continue;
    const std::optional<size_t> at = scaling_of(graph, uses, loss.results[1]);
    if (!at || !is_all_ones(graph, graph.code[*at].inputs[1]) || !owns_result(graph, uses, *at)) continue;
    loss.results[1] = graph.code[*at].results[0];
    rewriter.drop(graph.code[*at]);
  }
}

}  // namespace spool::detail
