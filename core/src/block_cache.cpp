#include "core/internal/block_cache.hpp"

#include <cstdint>
#include <new>

#include "core/internal/fail.hpp"
#include "core/internal/system.hpp"

namespace spool::detail {
namespace {

constexpr std::align_val_t alignment{block_alignment};

void drain() {
  for (FreeBlock*& list : block_cache.free_lists) {
    while (list != nullptr) free_to_system(std::exchange(list, list->next));
  }
  if (block_cache.state == BlockCache::State::open) block_cache.room = block_cache_bound;
}

struct CloseAtThreadExit {
  ~CloseAtThreadExit() {
    drain();
    block_cache.state = BlockCache::State::closed;
    block_cache.room = 0;
  }
};

}  // namespace

void free_without_room(void* block, size_t bytes) {
  const SizeClass size(bytes);
  if (block_cache.state == BlockCache::State::closed || size.bytes > block_cache_bound)
    return free_to_system(block);
  if (block_cache.state == BlockCache::State::unused) {
    thread_local const CloseAtThreadExit closer;
    block_cache.state = BlockCache::State::open;
  }
  // Starting afresh keeps only the sizes that are still in use.
  drain();
  keep_block(block, size);
}

void free_to_system(void* block) { ::operator delete(block, alignment); }

void* allocate_from_system(size_t bytes) {
  void* block = ::operator new(bytes, alignment, std::nothrow);
  if (block == nullptr) {
    drain();
    block = ::operator new(bytes, alignment, std::nothrow);
  }
  if (block == nullptr) fail("allocate", "out of memory: {} bytes are not to be had", bytes);
  ask_for_huge_pages(block, bytes);
  return block;
}

size_t cached_bytes() {
  return block_cache.state == BlockCache::State::open ? block_cache_bound - block_cache.room : 0;
}

}  // namespace spool::detail
