// Whether a recording holds for a call, and what its replay does to host state. Nothing here allocates.
#pragma once
#include "compiler/src/recording.hpp"

namespace spool::detail {

const Tensor& input_tensor(const Recording& recording, size_t input, std::span<const Tensor> arguments);

/// Whether another storage of the closure lies in the same memory, through borrow(), and either is written.
bool overlaps_closure(const Recording& recording, const Storage& storage, bool written);

/// Whether an input shares its handle or memory with another, or with the closure, in a way that the graph
/// would not see.
bool shares_unsafely(const Recording& recording, size_t input, std::span<const Tensor> arguments);

/// Whether all that the recording looked at is as it was, apart from flexible lengths.
bool holds_for(const Recording& recording, std::span<const Tensor> arguments);

/// Counts the step's writes, and leaves flags and cleared gradients as eager code would.
void leave_host_state(const Recording& recording, std::span<const Tensor> arguments);

/// A tensor of the closure that the program has let go of, so that the recording will never hold again.
const Subject* abandoned_subject(const Recording& recording);

}  // namespace spool::detail
