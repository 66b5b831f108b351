#include "core/internal/parallel.hpp"

#include <spool/core/settings.hpp>

#include <algorithm>
#include <atomic>

#include "core/internal/fail.hpp"
#include "core/internal/system.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace spool::detail {
namespace {

/// Waking a second thread, and moving the data to its cache, costs several microseconds. Callers only
/// decide with their estimates whether a job is well above that, so one that is out by half costs little.
/// They reckon 4 to 16 elements to a nanosecond for vector code, 1 for scalar code, and 2 to 4 ns for a
/// scattered row.
constexpr int64_t least_nanoseconds_per_worker = 12'000;

std::atomic<int> requested_threads = 0;
std::atomic<int> forced_workers = 0;
/// OpenMP's threads do not survive a fork, and a child that waited for them would hang.
std::atomic<bool> forked = false;
constinit thread_local bool serial = false;

#ifdef _OPENMP
/// As the process started, whatever its threads are pinned to later. Threads beyond a quota only spin it
/// away.
int usable_cores() {
  static const int cores = cores_within_quota(omp_get_num_procs());
  return cores;
}

/// Follows OMP_NUM_THREADS. A pinned thread's helpers would inherit its cores, so it gets no more than those.
int default_threads() {
  static const int wanted = omp_get_max_threads();
  constinit thread_local int threads = 0;
  if (threads == 0) threads = std::min(wanted, omp_get_num_procs());
  return threads;
}
#else
int usable_cores() { return 1; }
int default_threads() { return 1; }
#endif

// At start-up, since the host program or OpenBLAS may start OpenMP's threads before Spool does.
const bool watches_forks = call_after_fork([] { forked = true; });
const int cores_at_start = usable_cores();

}  // namespace

int workers_for(int64_t nanoseconds) {
  if (const int forced = forced_workers.load(std::memory_order_relaxed)) return forced;
  if (nanoseconds < 2 * least_nanoseconds_per_worker) return 1;
  return static_cast<int>(std::min<int64_t>(get_num_threads(), nanoseconds / least_nanoseconds_per_worker));
}

void run_shares(int workers, int64_t count, ShareFn share, const void* body) noexcept {
  const int shares = static_cast<int>(std::min<int64_t>(workers, count));
  const auto run = [=](int worker) {
    const auto start = [=](int index) {
      return count / shares * index + std::min<int64_t>(index, count % shares);
    };
    const SerialScope no_nesting;
    share(body, start(worker), start(worker + 1), worker);
  };
  if (serial || forked.load(std::memory_order_relaxed)) {
    for (int worker = 0; worker < shares; ++worker) run(worker);
    return;
  }
#ifdef _OPENMP
  // GNU OpenMP ends the threads that a smaller team leaves out, so every job gets a team of one size.
  const int team = std::max(get_num_threads(), std::min(shares, usable_cores()));
#pragma omp parallel for schedule(static) num_threads(team)
#endif
  for (int worker = 0; worker < shares; ++worker) run(worker);
}

SerialScope::SerialScope() noexcept : previous_(std::exchange(serial, true)) {}
SerialScope::~SerialScope() { serial = previous_; }

void force_workers(int count) { forced_workers = count; }

}  // namespace spool::detail

void spool::set_num_threads(int count) {
  if (count < 1) detail::fail("set_num_threads", "needs at least 1 thread, got {}", count);
  detail::requested_threads = count;
}

int spool::get_num_threads() {
  const int requested = detail::requested_threads.load(std::memory_order_relaxed);
  return std::min(requested > 0 ? requested : detail::default_threads(), detail::usable_cores());
}
