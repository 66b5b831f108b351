// A weight's gradient is as large as the weight, while its two factors are a few activations.
#include <algorithm>

#include "compiler/internal/checks.hpp"
#include "compiler/internal/fused.hpp"
#include "compiler/internal/passes.hpp"

namespace spool::detail {
namespace {

/// Whether this is one product without a bias, whose factors stay as they are until its last reader is done.
bool can_be_left_to_readers(const Graph& graph, const Uses& uses, size_t place) {
  const Instruction& product = graph.code[place];
  if (product.op != &product_op || InstructionCall(product).call().has(product_bias_input)) return false;
  const Value& gradient = product.results[0];
  const std::span<const size_t> readers = uses.readers(gradient.buffer);
  if (!uses.producer(gradient.buffer) || uses.is_output(gradient.buffer) || readers.empty()) return false;
  const auto changes = [&](size_t i) {
    return uses.written_between(product.inputs[i].buffer, place, readers.back() + 1);
  };
  return graph.covers_buffer(gradient) && !changes(0) && !changes(1) &&
         ProductBatch(InstructionCall(product).call()).count == 1;
}

/// The reader with the product inside, if it takes all of the gradient, in order, and in no other role.
std::optional<Instruction> with_product(const Graph& graph, const Instruction& reader,
                                        const Instruction& product) {
  const bool checks = reader.op == &check_finite_op;
  if (!checks && !is_dense_update(*reader.op)) return {};
  const BufferId gradient = product.results[0].buffer;
  const Value& read = reader.inputs[reader.op->updates];
  if (read.buffer != gradient || !graph.covers_buffer(read) ||
      std::ranges::count(reader.inputs, gradient, &Value::buffer) != 1)
    return {};
  Instruction fused{checks ? &check_product_op : &product_update_op, product.attrs, reader.inputs,
                    reader.results};
  if (!checks)
    fused.attrs = ProductUpdateAttrs{reader.attrs.as<UpdateAttrs>(), product.attrs.as<ProductAttrs>()};
  fused.inputs[reader.op->updates] = product.inputs[0];
  fused.inputs.push_back(product.inputs[1]);
  return fused;
}

}  // namespace

void fuse_product_update(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  for (size_t place = 0; place < graph.code.size(); ++place) {
    if (!can_be_left_to_readers(graph, uses, place)) continue;
    Instruction& product = graph.code[place];
    const std::span<const size_t> readers = uses.readers(product.results[0].buffer);
    std::vector<Instruction> fused;
    for (const size_t reader : readers) {
      std::optional<Instruction> whole = with_product(graph, graph.code[reader], product);
      if (whole && rewriter.can_fuse(*whole)) fused.push_back(std::move(*whole));
    }
    if (fused.size() != readers.size()) continue;
    for (size_t i = 0; i < fused.size(); ++i) graph.code[readers[i]] = std::move(fused[i]);
    rewriter.drop(product);
  }
}

}  // namespace spool::detail
