// Lays out a graph's temporaries and scratch in one arena, from their lifetimes.
#pragma once
#include "compiler/internal/fused.hpp"

namespace spool::detail {

struct MemoryPlan {
  std::vector<int64_t> buffer_offsets;   ///< By buffer; 0 for those that are not in the arena.
  std::vector<int64_t> scratch_offsets;  ///< By instruction.
  int64_t arena_bytes = 0;
  int64_t peak_live_bytes = 0;
};

struct MemoryRules {
  int64_t alignment = 64;
  /// Whether an instruction's only result may take the memory of an input of the same layout that dies there.
  bool (*works_in_place)(const Instruction&) = [](const Instruction& instruction) {
    return instruction.op->block != nullptr || instruction.op == &elementwise_chain_op;
  };
};

/// `scratch_bytes` is by instruction. The time grows as n log n.
MemoryPlan plan_memory(const Graph& graph, const std::vector<int64_t>& scratch_bytes,
                       const MemoryRules& rules = {});

}  // namespace spool::detail
