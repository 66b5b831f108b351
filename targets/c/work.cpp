#include "targets/c/work.hpp"

#include <algorithm>

#include "compiler/internal/memory_plan.hpp"
#include "ops/internal/conv.hpp"
#include "ops/internal/int8.hpp"
#include "ops/internal/norm.hpp"
#include "ops/internal/random.hpp"
#include "targets/c/int8/int8.hpp"
#include "targets/c/lower.hpp"

namespace spool::detail::c {

int64_t scratch_bytes(const Instruction& instruction) { return int8_scratch_bytes(instruction); }

bool works_in_place(const Instruction& instruction) {
  const bool has_statistics = instruction.op == &batch_norm_op && instruction.results.size() == 1;
  return MemoryRules{}.works_in_place(instruction) || instruction.op == &dropout_op ||
         instruction.op == &int8_add_op ||
         (has_statistics && instruction.inputs[0].type.numel > instruction.inputs[3].type.numel);
}

int64_t multiply_adds(const Instruction& instruction) {
  const auto of_conv = [](const Value& image, const Value& filters) {
    return image.type.numel * filters.type.shape.erased(0).numel();
  };
  const auto of_product = [](const ProductAttrs& attrs, const Value& a, const Value& b) {
    const ProductBatch batch(attrs, a.type, b.type);
    return batch.count * batch.shape.m * batch.shape.n * batch.shape.k;
  };
  const std::vector<Value>&in = instruction.inputs, &out = instruction.results;
  if (instruction.op == &conv_op) return of_conv(out[0], in[1]);
  if (is_int8_product(instruction)) return of_conv(out[0], in[2]);
  if (instruction.op == &conv_input_grad_op) return of_conv(in[0], in[1]);
  if (instruction.op == &conv_weight_grad_op) return of_conv(in[1], out[0]);
  if (instruction.op == &product_update_op)
    return of_product(instruction.attrs.as<ProductUpdateAttrs>().product, in[out.size()], in.back());
  return instruction.attrs.is<ProductAttrs>() ? of_product(instruction.attrs.as<ProductAttrs>(), in[0], in[1])
                                              : 0;
}

void widen(WorkSizes& sizes, const WorkSizes& other) {
  std::ranges::transform(sizes, other, sizes.begin(), [](int64_t a, int64_t b) { return std::max(a, b); });
}

Work::Work(const Graph& graph) : offsets(graph.buffers.size()) {
  std::vector<DType> homes(graph.buffers.size());
  for_each_value(graph, [&](const Value& value) {
    homes[value.buffer] = size_of(value.type.dtype) == 1 ? DType::f32 : value.type.dtype;
  });
  Graph part = graph;
  for (size_t i = 0; i < work_dtypes.size(); ++i) {
    for (BufferId id = 0; id < graph.buffers.size(); ++id) {
      part.buffers[id].kind = homes[id] == work_dtypes[i] ? graph.buffers[id].kind : Buffer::Kind::argument;
    }
    std::vector<int64_t> scratch(graph.code.size());
    if (work_dtypes[i] == DType::f32) std::ranges::transform(graph.code, scratch.begin(), scratch_bytes);
    const MemoryPlan plan = plan_memory(part, scratch, {size_of(work_dtypes[i]), works_in_place});
    if (work_dtypes[i] == DType::f32) scratch_offsets = plan.scratch_offsets;
    sizes[i] = plan.arena_bytes / size_of(work_dtypes[i]);
    for (BufferId id = 0; id < graph.buffers.size(); ++id) offsets[id] += plan.buffer_offsets[id];
  }
}

}  // namespace spool::detail::c
