// A bounded cache of freed blocks, one per thread, so that a warm step never reaches malloc.
#pragma once
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace spool::detail {

inline constexpr size_t block_alignment = 64;
/// The most bytes that one thread's cache keeps.
inline constexpr size_t block_cache_bound = size_t{256} << 20;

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
struct BlockCache {
  FreeBlock* free_lists[SizeClass::count] = {};
  /// 0 before the first use and after the thread's end, which sends a free down the slow path.
  size_t room = 0;
  enum class State : uint8_t { unused, open, closed } state = State::unused;
};
inline constinit thread_local BlockCache block_cache;

/// The link is the one part of a cached block that stays addressable, so that leak checkers can follow it.
inline void keep_block(void* block, const SizeClass& size) {
  ASAN_POISON_MEMORY_REGION(block, size.bytes);
  ASAN_UNPOISON_MEMORY_REGION(block, sizeof(FreeBlock));
  block_cache.free_lists[size.index] = new (block) FreeBlock{block_cache.free_lists[size.index]};
  block_cache.room -= size.bytes;
}

void* allocate_from_system(size_t bytes);
void free_to_system(void* block);
void free_without_room(void* block, size_t bytes);

/// Throws spool::Error if the system has no memory left. Inline, since most sizes are constants.
inline void* allocate_block(size_t bytes) {
  const SizeClass size(bytes);
  void* block = block_cache.free_lists[size.index];
  if (block != nullptr) {
    block_cache.free_lists[size.index] = block_cache.free_lists[size.index]->next;
    block_cache.room += size.bytes;
  } else {
    block = allocate_from_system(size.bytes);
  }
  ASAN_POISON_MEMORY_REGION(block, size.bytes);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  return block;
}

/// Any thread may free a block; `bytes` is what was asked for.
inline void free_block(void* block, size_t bytes) noexcept {
  const SizeClass size(bytes);
  if (size.bytes <= block_cache.room) {
    keep_block(block, size);
  } else {
    free_without_room(block, bytes);
  }
}

size_t cached_bytes();

/// Base of the small objects that every op makes.
struct Cached {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized operator delete is its match
  static void* operator new(size_t bytes) { return allocate_block(bytes); }
  static void operator delete(void* block, size_t bytes) noexcept { free_block(block, bytes); }
};

template <class T>
struct CachingAllocator {
  using value_type = T;
  CachingAllocator() = default;
  template <class Other>
  CachingAllocator(const CachingAllocator<Other>& /*other*/) {}
  // NOLINTBEGIN(bugprone-sizeof-expression): T may well be a pointer
  T* allocate(size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* block, size_t count) noexcept { free_block(block, count * sizeof(T)); }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const CachingAllocator&) const = default;
};

template <class T>
using CachedVector = std::vector<T, CachingAllocator<T>>;

}  // namespace spool::detail
