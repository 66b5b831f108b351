// Places blocks of memory so that those alive at the same time do not overlap.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

namespace spool::detail {

struct ArenaBlock {
  int64_t bytes;
  size_t first;  ///< Alive from this instruction to `last`, both included.
  size_t last;
  int64_t offset = 0;
};

int64_t peak_live_bytes(const std::vector<ArenaBlock>& blocks);
/// Sets the offsets, and returns the bytes needed.
int64_t pack(std::vector<ArenaBlock>& blocks);

}  // namespace spool::detail
