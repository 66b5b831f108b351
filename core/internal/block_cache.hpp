// A bounded cache of freed blocks, one per thread, so that a warm step never reaches malloc.
#pragma once
#include <cstddef>
#include <vector>

namespace spool::detail {

inline constexpr size_t block_alignment = 64;
/// The most bytes that one thread's pool keeps.
inline constexpr size_t block_cache_bound = size_t{256} << 20;

/// Throws spool::Error if the system has no memory left.
void* allocate_block(size_t bytes);
/// Any thread may free a block; `bytes` is what was asked for.
void free_block(void* block, size_t bytes) noexcept;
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
