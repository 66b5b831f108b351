// Random numbers are a pure function of a key and an element's index. Only the key has state behind it.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// The calling thread's i64 [seed, draws so far]. It lives as long as the thread, so clone it to keep it.
Tensor random_state();
/// The same two numbers, without allocating.
int64_t* random_state_data() noexcept;

/// Processes that train together share one random state, and differ in this number, which enters every key.
inline constinit thread_local int64_t random_stream_of_replica = 0;

/// Updates the state, and gives its earlier value as its second result.
extern const Op next_key_op;
/// A new i64 [2] key.
Tensor next_key();

}  // namespace spool::detail
