#include "targets/c/passes.hpp"

#include <algorithm>

#include "compiler/internal/finite_check.hpp"
#include "compiler/internal/passes.hpp"
#include "compiler/internal/uses.hpp"
#include "ops/internal/pool.hpp"
#include "targets/c/emitter.hpp"
#include "targets/c/lower.hpp"

namespace spool::detail::c {
namespace {

/// Runs the instruction now. Its results become constants, unless a check fails.
bool evaluate(Graph& graph, const Instruction& instruction) {
  std::vector<Ref<Storage>> storages;
  std::vector<void*> inputs;
  std::vector<void*> results;
  for (const Value& input : instruction.inputs) {
    inputs.push_back(input.present() ? graph.buffers[input.buffer].storage->data + input.offset : nullptr);
  }
  for (const Value& result : instruction.results) {
    results.push_back(storages.emplace_back(Storage::allocate(result.type.span_bytes(), Device::cpu))->data);
  }
  Kernel kernel;
  instruction.op->choose(InstructionCall(instruction).call(), kernel);
  const Ref<Storage> scratch = Storage::allocate(kernel.scratch_bytes, Device::cpu);
  if (Fault fault; !kernel.run({inputs.data(), results.data(), scratch->data}, fault)) return false;
  for (size_t i = 0; i < storages.size(); ++i) {
    graph.buffers[instruction.results[i].buffer] = {Buffer::Kind::lasting, storages[i]->bytes, storages[i]};
  }
  return true;
}

/// What follows from frozen tensors alone moves from RAM to flash, unless it is far larger than they are.
void fold_constants(Graph& graph, const std::function<bool(const Buffer&)>& is_frozen) {
  constexpr int64_t small_bytes = 1024;
  const Uses uses(graph);
  for (Instruction& instruction : graph.code) {
    bool foldable = !instruction.op->has_effects && instruction.op->updates == 0;
    int64_t room = instruction.inputs.empty() ? 8 : small_bytes;
    for (const Value& input : instruction.inputs) {
      if (!input.present()) continue;
      foldable &= is_frozen(graph.buffers[input.buffer]);
      room += input.type.span_bytes();
    }
    for (const Value& result : instruction.results) {
      foldable =
          foldable && uses.producer(result.buffer) && graph.covers_buffer(result) && result.type.numel > 0;
      room -= result.type.span_bytes();
    }
    if (foldable && room >= 0 && evaluate(graph, instruction)) instruction.op = nullptr;
  }
  graph.sweep();
}

/// Only a backward pass reads where the winners were.
void drop_unused_places(Graph& graph) {
  const Uses uses(graph);
  for (Instruction& instruction : graph.code) {
    if (instruction.op != &max_pool_op) continue;
    const BufferId places = instruction.results[1].buffer;
    if (uses.readers(places).empty() && !uses.is_output(places)) instruction.results[1] = {};
  }
}

/// Whether the reader takes all of the gradient, in order, and in no other role.
bool can_compute_gradient(const Graph& graph, const Instruction& reader, BufferId gradient) {
  if (reader.op != &check_finite_op && !is_dense_update(*reader.op)) return false;
  const Value& read = reader.inputs[reader.op->updates];
  return read.buffer == gradient && graph.covers_buffer(read) &&
         std::ranges::count(reader.inputs, gradient, &Value::buffer) == 1;
}

bool should_fuse(const Graph& graph, const Uses& uses, size_t place) {
  const Instruction& product = graph.code[place];
  if (product.op != &product_op || InstructionCall(product).call().has(2)) return false;
  const Value& gradient = product.results[0];
  const std::span<const size_t> readers = uses.readers(gradient.buffer);
  if (!uses.producer(gradient.buffer) || uses.is_output(gradient.buffer) || readers.empty() ||
      !graph.covers_buffer(gradient) || ProductBatch(InstructionCall(product).call()).count != 1) {
    return false;
  }
  int64_t kept_bytes = 0;
  for (const Value& operand : std::span(product.inputs).first(2)) {
    if (uses.written_between(operand.buffer, place, readers.back() + 1)) return false;
    if (graph.buffers[operand.buffer].kind == Buffer::Kind::temporary)
      kept_bytes += graph.buffers[operand.buffer].bytes;
  }
  return kept_bytes < gradient.type.span_bytes() && std::ranges::all_of(readers, [&](size_t reader) {
           return can_compute_gradient(graph, graph.code[reader], gradient.buffer);
         });
}

/// A weight's gradient is as large as the weight, while its two factors are a few activations.
void fuse_products_into_updates(Graph& graph) {
  const Uses uses(graph);
  for (size_t place = 0; place < graph.code.size(); ++place) {
    if (!should_fuse(graph, uses, place)) continue;
    Instruction& product = graph.code[place];
    for (const size_t at : uses.readers(product.results[0].buffer)) {
      Instruction& reader = graph.code[at];
      reader.inputs[reader.op->updates] = product.inputs[0];
      reader.inputs.push_back(product.inputs[1]);
      const bool checks = reader.op == &check_finite_op;
      reader.op = checks ? &check_product_op : &product_update_op;
      reader.attrs =
          checks ? product.attrs
                 : ProductUpdateAttrs{reader.attrs.as<UpdateAttrs>(), product.attrs.as<ProductAttrs>()};
    }
    product.op = nullptr;
  }
  graph.sweep();
}

/// add_undo() copies bytes, but C wants each array to keep its type.
void add_typed_undo(Graph& graph) {
  std::vector<DType> dtypes(graph.buffers.size());
  for_each_value(graph, [&](const Value& value) { dtypes[value.buffer] = value.type.dtype; });
  add_undo(graph);
  for (size_t i = 0; i < graph.undo.size(); ++i) {
    auto& [state, saved] = graph.undo[i];
    const DType dtype = dtypes[state.buffer];
    state.type = saved.type = Operand({state.type.numel / size_of(dtype)}, dtype);
    graph.code[i].inputs = {state};
    graph.code[i].results = {saved};
  }
}

class CTarget final : public Target {
 public:
  bool has_kernel(const Op& op) const override { return kernel_for(op) != nullptr; }
  void before_fusion(Graph& graph) const override {
    if (is_frozen) fold_constants(graph, is_frozen);
    remove_dead_code(graph);
    drop_unused_places(graph);
    fuse_products_into_updates(graph);
  }

  std::function<bool(const Buffer&)> is_frozen;
};

}  // namespace

const Target& target() {
  static const CTarget nothing_frozen{};
  return nothing_frozen;
}

constexpr Op product_update_op{.name = "update by a product"};
constexpr Op check_product_op{.name = "check_finite of a product", .can_fail = true};

void optimize(Graph& graph, const std::function<bool(const Buffer&)>& is_frozen) {
  CTarget folding;
  folding.is_frozen = is_frozen;
  detail::optimize(graph, folding);
  add_typed_undo(graph);
}

}  // namespace spool::detail::c
