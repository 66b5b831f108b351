// Writes that go round the caches. An ordinary store first reads its cache line, which for a result too large
// to stay cached is a third of all the traffic.
#pragma once
#include <cstdint>

namespace spool::kernels {

/// From this size on, the start of a result has left the last-level cache before anything can read it.
inline constexpr int64_t least_streamed_bytes = int64_t{32} << 20;

/// As memcpy. The thread must call finish_streams() before another may read `to`.
void stream_bytes(void* to, const void* from, int64_t bytes);
void finish_streams();

}  // namespace spool::kernels
