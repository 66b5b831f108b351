#include "targets/c/work.hpp"

#include <algorithm>

#include "compiler/internal/memory_plan.hpp"
#include "ops/internal/random.hpp"
#include "targets/c/lower.hpp"

namespace spool::detail::c {

int64_t scratch_bytes(const Instruction& /*instruction*/) { return 0; }

Work::Work(const Graph& graph) : offsets(graph.buffers.size()) {
  std::vector<DType> homes(graph.buffers.size());
  for_each_value(graph, [&](const Value& value) {
    homes[value.buffer] = size_of(value.type.dtype) == 1 ? DType::f32 : value.type.dtype;
  });
  const auto works_in_place = [](const Instruction& instruction) {
    return MemoryRules{}.works_in_place(instruction) || instruction.op == &dropout_op;
  };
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
