// The one way in which kernels use threads.
#pragma once
#include <cstdint>

namespace spool::detail {

/// How many workers a job deserves that would take about `nanoseconds` on one core: 1 below the threshold.
/// Ask when choosing a kernel, and size per-worker scratch by the answer.
int workers_for(int64_t nanoseconds);

using ShareFn = void (*)(const void* body, int64_t begin, int64_t end, int worker);
void run_shares(int workers, int64_t count, ShareFn share, const void* body) noexcept;

/// Cuts [0, count) into at most `workers` even, non-empty shares, and calls body(begin, end, worker) for
/// each. The body must not throw, and its results must not depend on where the cuts fall.
template <class Body>
void parallel_for(int workers, int64_t count, const Body& body) {
  if (workers > 1 && count > 1) {
    const ShareFn share = [](const void* erased, int64_t begin, int64_t end, int worker) {
      (*static_cast<const Body*>(erased))(begin, end, worker);
    };
    run_shares(workers, count, share, &body);
  } else if (count > 0) {
    body(int64_t{0}, count, 0);
  }
}

/// While one lives, parallel_for runs every share on the calling thread, and so takes no lock.
class SerialScope {
 public:
  SerialScope() noexcept;
  ~SerialScope();
  SerialScope(const SerialScope&) = delete;
  SerialScope& operator=(const SerialScope&) = delete;

 private:
  bool previous_;
};

/// For tests: workers_for() answers `count` however small the job is. 0 restores the rule.
void force_workers(int count);

}  // namespace spool::detail
