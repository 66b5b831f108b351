#include "targets/c/work.hpp"

#include <algorithm>

#include "compiler/internal/memory_plan.hpp"
#include "ops/internal/norm.hpp"
#include "ops/internal/random.hpp"
#include "ops/internal/recurrent.hpp"
#include "targets/c/int8/int8.hpp"
#include "targets/c/products/products.hpp"

namespace spool::detail::c {

DType scratch_dtype(const Instruction& instruction) {
  const Value& first = instruction.results.empty() ? instruction.inputs[0] : instruction.results[0];
  return first.type.dtype == DType::f64 ? DType::f64 : DType::f32;
}

int64_t scratch_bytes(const Instruction& instruction) {
  if (!has_work(instruction)) return 0;
  if (instruction.op == &recurrence_op || instruction.op == &recurrence_backward_op)
    return 2 * instruction.inputs[1].type.shape[0] * size_of(DType::f32);
  return int8_scratch_bytes(instruction) +
         (conv_scratch(instruction) + product_scratch(instruction) + norm_scratch(instruction)) *
             size_of(scratch_dtype(instruction));
}

bool works_in_place(const Instruction& instruction) {
  const bool has_statistics = instruction.op == &batch_norm_op && instruction.results.size() == 1;
  return MemoryRules{}.works_in_place(instruction) || instruction.op == &dropout_op ||
         instruction.op == &int8_add_op ||
         (has_statistics && instruction.inputs[0].type.numel > instruction.inputs[3].type.numel);
}

void widen(WorkSizes& sizes, const WorkSizes& other) {
  std::ranges::transform(sizes, other, sizes.begin(), [](int64_t a, int64_t b) { return std::max(a, b); });
}

Work::Work(const Graph& graph) : offsets(graph.buffers.size()), scratch_offsets(graph.code.size()) {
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
    std::ranges::transform(graph.code, scratch.begin(), [&](const Instruction& instruction) {
      return scratch_dtype(instruction) == work_dtypes[i] ? scratch_bytes(instruction) : 0;
    });
    const MemoryPlan plan = plan_memory(part, scratch, {size_of(work_dtypes[i]), works_in_place});
    for (size_t place = 0; place < scratch.size(); ++place)
      scratch_offsets[place] += plan.scratch_offsets[place];
    sizes[i] = plan.arena_bytes / size_of(work_dtypes[i]);
    for (BufferId id = 0; id < graph.buffers.size(); ++id) offsets[id] += plan.buffer_offsets[id];
  }
}

}  // namespace spool::detail::c
