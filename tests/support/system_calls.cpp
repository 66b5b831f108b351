#include "tests/support/system_calls.hpp"

#include <pthread.h>

#include <spool/core/error.hpp>

#include <new>
#include <string_view>

#include "core/internal/context.hpp"

namespace {

constinit thread_local spool::test::SystemCalls counted;
constinit thread_local int64_t full_after = INT64_MAX;

bool heap_has_room() { return counted.allocations++ < full_after; }

}  // namespace

// _Znwm is operator new.
extern "C" {
void* __real_malloc(size_t bytes);
void* __real_aligned_alloc(size_t alignment, size_t bytes);
void* __real__Znwm(size_t bytes);
void __real_free(void* block);
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);

void* __wrap_malloc(size_t bytes) { return heap_has_room() ? __real_malloc(bytes) : nullptr; }
void* __wrap_aligned_alloc(size_t alignment, size_t bytes) {
  return heap_has_room() ? __real_aligned_alloc(alignment, bytes) : nullptr;
}
void* __wrap__Znwm(size_t bytes) { return heap_has_room() ? __real__Znwm(bytes) : throw std::bad_alloc(); }
void __wrap_free(void* block) {
  ++counted.frees;
  __real_free(block);
}
int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++counted.locks;
  return __real_pthread_mutex_lock(mutex);
}
}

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
