// What makes a step all or nothing, on any target. A target runs the code in order, and:
//   - at a failure that refuses, restores Graph::undo and ends the step;
//   - at one that skips, notes it and goes on, so that a later check may still refuse;
//   - at Checks::end of a skipped step, restores Graph::undo, and from there leaves out what is marked so.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

struct Checks {
  enum class Failure : uint8_t { none, refuses, skips };
  struct Role {
    Failure failure = Failure::none;
    bool left_out_if_skipped = false;
  };

  std::vector<Role> roles;  ///< By instruction.
  size_t end = 0;           ///< Nothing fails from this place on.
  bool can_refuse = false;
  bool can_skip = false;
};

/// Saves the state that is written before the last check. Every target runs this after all passes.
void add_undo(Graph& graph);
/// Of the code as it is run.
Checks checks_of(const Graph& graph);

/// Fails if its contiguous f32 or f64 input holds a NaN or an infinity. A step that it stops is skipped, not
/// refused.
extern const Op check_finite_op;

void check_finite(const Tensor& gradient);

}  // namespace spool::detail
