#include "core/internal/block_cache.hpp"

#include <sys/mman.h>

#include <bit>
#include <cstdint>
#include <cstdlib>

#include "core/internal/fail.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace spool::detail {
namespace {

/// Sizes go up in steps of 64 bytes to 1 KB, and from there in four steps per doubling.
struct SizeClass {
  explicit SizeClass(size_t asked) {
    const size_t last_byte = asked > 0 ? asked - 1 : 0;
    if (last_byte < 1024) {
      index = last_byte / block_alignment;
      bytes = (index + 1) * block_alignment;
    } else {
      const size_t step_bits = static_cast<size_t>(std::bit_width(last_byte)) - 3;
      const size_t steps = last_byte >> step_bits;
      index = 16 + (step_bits - 8) * 4 + (steps - 4);
      bytes = (steps + 1) << step_bits;
    }
  }
  static constexpr size_t count = 16 + 4 * 54;
  size_t index;
  size_t bytes;
};

struct FreeBlock {
  FreeBlock* next;
};

/// Trivially destructible, so that tensors which outlive their thread's destructors can still be freed.
struct Pool {
  FreeBlock* free_lists[SizeClass::count] = {};
  size_t room =
      0;  ///< 0 before the first use and after the thread's end, which sends a free down the slow path.
  enum class State : uint8_t { unused, open, closed } state = State::unused;
};
constinit thread_local Pool pool;

/// The link is the one part of a cached block that stays addressable, so that leak checkers can follow it.
void push(void* block, const SizeClass& size) {
  ASAN_POISON_MEMORY_REGION(block, size.bytes);
  ASAN_UNPOISON_MEMORY_REGION(block, sizeof(FreeBlock));
  pool.free_lists[size.index] = new (block) FreeBlock{pool.free_lists[size.index]};
  pool.room -= size.bytes;
}

void drain() {
  for (FreeBlock*& list : pool.free_lists) {
    while (list != nullptr) std::free(std::exchange(list, list->next));
  }
  if (pool.state == Pool::State::open) pool.room = block_cache_bound;
}

struct CloseAtThreadExit {
  ~CloseAtThreadExit() {
    drain();
    pool.state = Pool::State::closed;
    pool.room = 0;
  }
};

[[gnu::noinline]] void free_without_room(void* block, const SizeClass& size) {
  if (pool.state == Pool::State::closed || size.bytes > block_cache_bound) return std::free(block);
  if (pool.state == Pool::State::unused) {
    thread_local const CloseAtThreadExit closer;
    pool.state = Pool::State::open;
  }
  // Starting afresh keeps only the sizes that are still in use.
  drain();
  push(block, size);
}

/// Large tables and weights are otherwise slowed by misses in the address translation cache.
void ask_for_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t huge_page = size_t{2} << 20;
  const size_t skipped = -reinterpret_cast<uintptr_t>(block) % huge_page;
  if (bytes < skipped + huge_page) return;
  madvise(static_cast<char*>(block) + skipped, (bytes - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

[[gnu::noinline]] void* allocate_from_system(size_t bytes) {
  void* block = std::aligned_alloc(block_alignment, bytes);
  if (block == nullptr) {
    drain();
    block = std::aligned_alloc(block_alignment, bytes);
  }
  if (block == nullptr) fail("allocate", "out of memory: {} bytes are not to be had", bytes);
  ask_for_huge_pages(block, bytes);
  return block;
}

}  // namespace

void* allocate_block(size_t bytes) {
  const SizeClass size(bytes);
  void* block = pool.free_lists[size.index];
  if (block != nullptr) {
    pool.free_lists[size.index] = pool.free_lists[size.index]->next;
    pool.room += size.bytes;
  } else {
    block = allocate_from_system(size.bytes);
  }
  ASAN_POISON_MEMORY_REGION(block, size.bytes);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  return block;
}

void free_block(void* block, size_t bytes) noexcept {
  const SizeClass size(bytes);
  if (size.bytes <= pool.room) {
    push(block, size);
  } else {
    free_without_room(block, size);
  }
}

size_t cached_bytes() { return pool.state == Pool::State::open ? block_cache_bound - pool.room : 0; }

}  // namespace spool::detail
