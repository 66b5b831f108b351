#include "tests/support/system_calls.hpp"

#include <spool/core/error.hpp>

#include <cstdint>
#include <cstdlib>
#include <new>
#include <string_view>

#include "core/internal/context.hpp"

namespace {

constinit thread_local spool::test::SystemCalls counted;
constinit thread_local int64_t full_after = INT64_MAX;

bool heap_has_room() { return counted.allocations++ < full_after; }

}  // namespace

#ifdef __linux__
// The linker routes the calls here. _Znwm is operator new, and _ZdlPv operator delete.
extern "C" {
void* __real_malloc(size_t bytes);
void* __real__Znwm(size_t bytes);
void* __real__ZnwmSt11align_val_tRKSt9nothrow_t(size_t bytes, size_t alignment, const void* tag);
void __real__ZdlPvSt11align_val_t(void* block, size_t alignment);
void __real_free(void* block);
int __real_pthread_mutex_lock(void* mutex);

void* __wrap_malloc(size_t bytes) { return heap_has_room() ? __real_malloc(bytes) : nullptr; }
void* __wrap__ZnwmSt11align_val_tRKSt9nothrow_t(size_t bytes, size_t alignment, const void* tag) {
  return heap_has_room() ? __real__ZnwmSt11align_val_tRKSt9nothrow_t(bytes, alignment, tag) : nullptr;
}
void __wrap__ZdlPvSt11align_val_t(void* block, size_t alignment) {
  ++counted.frees;
  __real__ZdlPvSt11align_val_t(block, alignment);
}
void* __wrap__Znwm(size_t bytes) { return heap_has_room() ? __real__Znwm(bytes) : throw std::bad_alloc(); }
void __wrap_free(void* block) {
  ++counted.frees;
  __real_free(block);
}
int __wrap_pthread_mutex_lock(void* mutex) {
  ++counted.locks;
  return __real_pthread_mutex_lock(mutex);
}
}
#else
// Other linkers cannot, so only new and delete are seen, and no locks.
void* operator new(size_t bytes) {
  void* block = heap_has_room() ? std::malloc(bytes + 1) : nullptr;
  return block != nullptr ? block : throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

// An aligned block follows a pointer to the real one.
void* operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  const auto step = static_cast<size_t>(alignment);
  auto* block = static_cast<char*>(heap_has_room() ? std::malloc(bytes + step) : nullptr);
  if (block == nullptr) return nullptr;
  char* aligned = block + step - reinterpret_cast<uintptr_t>(block) % step;
  reinterpret_cast<void**>(aligned)[-1] = block;
  return aligned;
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  void* block = operator new(bytes, alignment, std::nothrow);
  return block != nullptr ? block : throw std::bad_alloc();
}
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  ++counted.frees;
  if (block != nullptr) std::free(static_cast<void**>(block)[-1]);
}
void operator delete(void* block, size_t /*bytes*/, std::align_val_t alignment) noexcept {
  operator delete(block, alignment);
}
#endif

namespace spool::test {

SystemCalls system_calls_of(const std::function<void()>& action) {
  counted = {};
  action();
  return counted;
}

bool survives_full_heap(int64_t allocations, const std::function<void()>& action) {
  try {
    const detail::ScopedValue limited(full_after, counted.allocations + allocations);
    action();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("out of memory") == std::string_view::npos) throw;
    return false;
  }
}

}  // namespace spool::test
