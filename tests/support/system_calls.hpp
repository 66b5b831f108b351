// Counts, and can refuse, what the calling thread asks of the heap.
#pragma once
#include <cstdint>
#include <functional>

namespace spool::test {

struct SystemCalls {
  int64_t allocations = 0;
  int64_t frees = 0;
  int64_t locks = 0;
};
SystemCalls system_calls_of(const std::function<void()>& action);

/// Runs `action` on a heap that is full after `allocations`. False if it threw for that reason.
bool survives_full_heap(int64_t allocations, const std::function<void()>& action);

}  // namespace spool::test
