// Looks inside compiled steps.
#pragma once
#include <spool/compiler/compile.hpp>

#include "compiler/internal/memory_plan.hpp"
#include "tests/support/expect.hpp"

namespace spool::test {

/// The graph of the plan used last, before any pass.
detail::Graph recorded_graph(const CompiledStep& step);
/// The ops' names in order, with a space between two.
std::string op_names(const detail::Graph& graph);
/// How many of the step's kernels have this name.
int64_t count_kernels(const CompiledStep& step, const std::string& name);

/// Walks the graph, noting for each piece of the arena whose values it holds, and complains if an instruction
/// finds others there. It shares no code with the planner.
Verdict keeps_values_apart(const detail::Graph& graph, const detail::MemoryPlan& memory,
                           const std::vector<int64_t>& scratch_bytes);
/// The same for the plan used last.
Verdict keeps_values_apart(const CompiledStep& step);

}  // namespace spool::test
