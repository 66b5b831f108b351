// gather, the spreads, bags, and the checks on values.
#include "compiler/internal/checks.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/embedding.hpp"
#include "ops/internal/indexing.hpp"
#include "targets/c/emitter.hpp"

namespace spool::detail::c {
namespace {

/// The op's check has made sure that one stride walks the dims [first, end): that of the last one with a
/// size.
int64_t stride_of_dims(const Operand& x, int64_t first, int64_t end) {
  while (end > first && x.shape[end - 1] <= 1) --end;
  return end > first ? x.strides[end - 1] : 0;
}

void emit_gather(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<GatherAttrs>();
  const Value& x = instruction.inputs[0];
  const Value& index = instruction.inputs[1];
  const AroundDim around(x.type.shape, attrs.dim);
  const std::string shape = emitter.constant(
      "gather_shape", "shape",
      fmt::format(
          ".outer = {}, .count = {}, .inner = {}, .outer_stride = {}, .slot_stride = {}, .inner_stride = {}, "
          ".index_bytes = {}, .skipped = {}",
          around.outer, index.type.numel, around.inner, stride_of_dims(x.type, 0, attrs.dim),
          x.type.strides[attrs.dim], stride_of_dims(x.type, attrs.dim + 1, x.type.rank()),
          element_bytes(index), literal(attrs.skipped)));
  emitter.call(typed("gather", x.type.dtype), shape, x, index, instruction.results[0]);
}

void emit_spread(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<SpreadAttrs>();
  const Value& x = instruction.results[0];
  const Value& collection = instruction.inputs[1];
  const Value& to = instruction.inputs[2];
  const Value from = input(instruction, 3);
  if (to.type.numel == 0) return;
  const AroundDim around(x.type.shape, attrs.dim);
  const std::string shape = emitter.constant(
      "spread_shape", "shape",
      fmt::format(".outer = {}, .size = {}, .collection_size = {}, .inner = {}, .count = {}, .run = {}, "
                  ".to_bytes = {}, .from_bytes = {}, .skipped = {}, .{} = {}",
                  around.outer, around.size,
                  from.present() ? collection.type.shape[attrs.dim] : to.type.numel, around.inner,
                  to.type.numel, attrs.run, element_bytes(to), element_bytes(from), literal(attrs.skipped),
                  x.type.dtype == DType::boolean ? "ors" : "adds", attrs.accumulate));
  emitter.call(typed("spread", x.type.dtype), shape, x, collection, to, from);
}

void emit_scatter_reduce(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<ScatterReduceAttrs>();
  const auto reduce = static_cast<Reduce>(attrs.reduce);
  const Value& y = instruction.results[0];
  const Value& to = instruction.inputs[2];
  emitter.copy(y, instruction.inputs[0]);
  if (to.type.numel == 0) return;
  const AroundDim around(y.type.shape, attrs.dim);
  const int64_t direction = reduce == Reduce::amax ? 1 : reduce == Reduce::amin ? -1 : 0;
  emitter.call(typed("scatter_reduce", y.type.dtype), around.outer, around.size, to.type.numel, around.inner,
               direction, y, instruction.inputs[1], to);
}

std::string bag_shape(Emitter& emitter, const Value& ids, const Value& bounds, int64_t width,
                      int64_t padding) {
  return emitter.constant("bag_shape", "shape",
                          fmt::format(".bags = {}, .width = {}, .id_bytes = {}, .padding = {}",
                                      bounds.type.numel - 1, width, element_bytes(ids), literal(padding)));
}

void emit_bag_bounds(Emitter& emitter, const Instruction& instruction) {
  const Value &ids = instruction.inputs[0], &offsets = instruction.inputs[1];
  const std::string shape =
      bag_shape(emitter, ids, instruction.results[0], 0, instruction.attrs.as<BagBoundsAttrs>().padding);
  emitter.line(emitter.fail_unless(emitter.invocation("bag_bounds", shape, ids, ids.type.numel, offsets,
                                                      element_bytes(offsets), offsets.type.numel,
                                                      instruction.results)));
}

void emit_bags(Emitter& emitter, const Instruction& instruction) {
  const std::vector<Value>& in = instruction.inputs;
  const Value &out = instruction.results[0], fourth = input(instruction, 3), none;
  const std::string shape =
      bag_shape(emitter, in[0], in[1], in[2].type.shape[1], instruction.attrs.as<BagAttrs>().padding);
  if (instruction.op == &bag_max_op)
    return emitter.call(typed("bag_max", out.type.dtype), shape, in, instruction.results);
  const int64_t by = instruction.op == &bag_sum_op ? 0 : instruction.op == &bag_dots_op ? 1 : 2;
  const std::vector<Value> factors[] = {{none, fourth, in[2]}, {fourth, none, in[2]}, {in[2], fourth, none}};
  emitter.clear(out);
  emitter.call(typed("bag_products", out.type.dtype), shape, by, in[0], in[1], factors[by], out);
}

void emit_check_range(Emitter& emitter, const Instruction& instruction) {
  const auto& range = instruction.attrs.as<RangeAttrs>();
  const Value& values = instruction.inputs[0];
  const std::string holds = emitter.invocation("all_within", values, element_bytes(values), values.type.numel,
                                               range.size - range.run, range.has_ignored, range.ignored);
  emitter.line(emitter.fail_unless(holds));
}

void emit_check_finite(Emitter& emitter, const Instruction& instruction) {
  const Value& x = instruction.inputs[0];
  emitter.loops({x.type.numel}, {{1}}, [&](const Emitter::Indices& at) {
    return emitter.fail_unless(
        emitter.invocation(typed("is_finite", x.type.dtype), emitter.element(x, at[0])));
  });
}

}  // namespace

CKernels index_kernels() {
  return {{&gather_op, emit_gather},
          {&spread_op, emit_spread},
          {&scatter_reduce_op, emit_scatter_reduce},
          {&bag_bounds_op, emit_bag_bounds},
          {&bag_sum_op, emit_bags},
          {&bag_spread_op, emit_bags},
          {&bag_dots_op, emit_bags},
          {&bag_max_op, emit_bags},
          {&check_range_op, emit_check_range},
          {&check_finite_op, emit_check_finite}};
}

}  // namespace spool::detail::c
