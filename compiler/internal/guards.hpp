// Whether a recording holds for a call, and what its replay does to host state. Nothing that a replay calls
// allocates.
#pragma once
#include "compiler/internal/recording.hpp"

namespace spool::detail {

const Tensor& input_tensor(const Recording& recording, size_t input, std::span<const Tensor> arguments);

/// Whether another storage of the closure lies in the same memory, through borrow(), and either is written.
bool overlaps_closure(const Recording& recording, const Storage& storage, bool written);

/// Whether an input shares its handle or memory with another, or with the closure, in a way that the graph
/// would not see.
bool shares_unsafely(const Recording& recording, size_t input, std::span<const Tensor> arguments);

/// Whether all that the recording looked at is as it was, apart from variables and flexible lengths.
bool holds_for(const Recording& recording, std::span<const Tensor> arguments);

/// Whether the variables of the closure hold the tensors that the recording left in them.
bool variables_hold(const Recording& recording);

/// Whether a new recording might differ although this one holds: a variable has moved house, and another may
/// have taken its place, or an argument has come to be the result of a compiled step.
bool is_in_doubt(const Recording& recording, std::span<const Tensor> arguments);

/// Counts the step's writes, and leaves flags and cleared gradients as eager code would.
void leave_host_state(const Recording& recording, std::span<const Tensor> arguments);

/// Whether a tensor has left the closure, so that the recording is unlikely to hold again. One that has only
/// changed places, as in a swap, has not.
bool is_obsolete(const Recording& recording);

/// Between a plan's recording and a new one; empty if both do the same.
std::string first_difference(const Recording& planned, const Recording& fresh);

}  // namespace spool::detail
