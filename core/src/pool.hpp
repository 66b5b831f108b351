// A bounded cache of freed blocks, one per thread, so that a warm step never reaches malloc.
#pragma once
#include <cstddef>
#include <vector>

namespace spool::detail {

inline constexpr size_t pool_alignment = 64;
/// The most bytes that one thread's pool keeps.
inline constexpr size_t pool_bound = size_t{256} << 20;

/// Throws spool::Error if the system has no memory left.
void* pool_allocate(size_t bytes);
/// Any thread may free a block; `bytes` is what was asked for.
void pool_free(void* block, size_t bytes) noexcept;
size_t pool_cached_bytes();

/// Base of the small objects that every op makes.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized operator delete is its match
  static void* operator new(size_t bytes) { return pool_allocate(bytes); }
  static void operator delete(void* block, size_t bytes) noexcept { pool_free(block, bytes); }
};

template <class T>
struct PoolAllocator {
  using value_type = T;
  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(const PoolAllocator<Other>& /*other*/) {}
  // NOLINTBEGIN(bugprone-sizeof-expression): T may well be a pointer
  T* allocate(size_t count) { return static_cast<T*>(pool_allocate(count * sizeof(T))); }
  void deallocate(T* block, size_t count) noexcept { pool_free(block, count * sizeof(T)); }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const PoolAllocator&) const = default;
};

template <class T>
using PoolVector = std::vector<T, PoolAllocator<T>>;

}  // namespace spool::detail
