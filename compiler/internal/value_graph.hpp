// The value graph: a step as it was written, with its views and composite ops, and for no target.
#pragma once
#include <deque>
#include <optional>

#include "compiler/internal/target.hpp"

namespace spool::detail {

/// A place in ValueGraph::values. The first is the absent value.
using ValueId = uint32_t;

struct Operation {
  const Op* op;
  Attrs attrs;
  CachedVector<ValueId> inputs;
  CachedVector<ValueId> results;
  /// How many operations before this one are its decomposition. A view has 0 too; a kernel has nothing.
  std::optional<uint32_t> parts;
};

struct ValueGraph : Frame {
  Instruction instruction_of(const Operation& operation) const;

  /// Each view of a buffer once. What it holds follows from the order of the operations.
  std::deque<Value> values{Value()};
  std::deque<Operation> operations;
};

/// As in "reshape{[2, 3]} f32 [6] -> f32 [2, 3]".
std::string describe(const ValueGraph& graph, const Operation& operation);

/// The kernels alone. An op that the target lacks becomes its decomposition, if it has one.
Graph lower_for(const Target& target, const ValueGraph& recorded);

}  // namespace spool::detail
