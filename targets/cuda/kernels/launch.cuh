// The two ways in which a kernel is started. Under nvcc they reach the GPU; under a host compiler the same
// bodies run on Thrust's OpenMP system.
#pragma once
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include "targets/cuda/driver.hpp"
#include "targets/cuda/job.hpp"

#ifdef __CUDACC__
#include <thrust/system/cuda/execution_policy.h>
#define SPOOL_DEVICE __device__
#define SPOOL_NOT_INLINED __noinline__
#define SPOOL_UNROLL _Pragma("unroll")
// For loops that divide: each copy of a 64-bit division is long.
#define SPOOL_ROLLED _Pragma("unroll 1")
#else
#include <thrust/system/omp/execution_policy.h>
#define SPOOL_DEVICE
#define SPOOL_NOT_INLINED
#define SPOOL_UNROLL
#define SPOOL_ROLLED
#endif

#define SPOOL_FORMULA static inline SPOOL_DEVICE
#include "targets/formulas/formulas.h"

namespace spool::detail::gpu {

template <class Body>
struct Gated {
  template <class... Arguments>
  SPOOL_DEVICE void operator()(Arguments... arguments) const {
    if (gate.closed_by == 0 || (gate.status->verdict & gate.closed_by) == 0) body(arguments...);
  }
  Gate gate;
  Body body;
};

/// Calls `body(i)` for each i below `count`, in any order.
template <class Body>
void for_each(const LaunchMode& mode, int64_t count, const Body& body) {
  if (mode.measuring || count == 0) return;
  const thrust::counting_iterator<int64_t> first(0);
#ifdef __CUDACC__
  try {
    thrust::for_each_n(thrust::cuda::par_nosync.on(driver::stream()), first, count,
                       Gated<Body>{mode.gate, body});
  } catch (const thrust::system_error& error) {
    throw Error(std::string("cuda: a kernel's launch failed: ") + error.what());
  }
#else
  thrust::for_each_n(thrust::omp::par, first, count, Gated<Body>{mode.gate, body});
#endif
}

inline constexpr int warp_lanes = 32;

/// Threads of one warp that share a line of elements. On the CPU the lanes take turns.
struct Team {
  /// The total of `part_at(i)` for each i below `count`, in a fixed order. All lanes call it, and all get it.
  template <class PartAt>
  SPOOL_DEVICE auto fold(int64_t count, const PartAt& part_at) const {
    using Total = decltype(part_at(count));
    const auto share_of = [&](int whose) {
      Total share;
      for (int64_t i = whose; i < count; i += width) share.add(part_at(i));
      return share;
    };
#ifdef __CUDA_ARCH__
    Total total = share_of(lane);
    const unsigned members = (~0U >> (warp_lanes - width)) << (threadIdx.x % warp_lanes - lane);
    SPOOL_ROLLED
    for (int distance = width / 2; distance > 0; distance /= 2) {
      int words[sizeof(Total) / sizeof(int)];
      memcpy(words, &total, sizeof(Total));
      for (int& word : words) word = __shfl_xor_sync(members, word, distance);
      Total other;
      memcpy(&other, words, sizeof(Total));
      total.add(other);
    }
    return total;
#else
    Total totals[warp_lanes];
    for (int each = 0; each < width; ++each) totals[each] = share_of(each ^ lane);
    for (int distance = width / 2; distance > 0; distance /= 2) {
      for (int each = 0; each < distance; ++each) totals[each].add(totals[each + distance]);
    }
    return totals[0];
#endif
  }

  int lane;
  int width;
};

/// Lines that are many and lie side by side get a thread each, whose reads then fall together.
inline int team_width(int64_t lines, int64_t size, bool elements_are_adjacent = true) {
  if (!elements_are_adjacent && lines >= 16384) return 1;
  int width = 1;
  while (width < warp_lanes && width < size) width *= 2;
  return width;
}

#ifdef __CUDACC__
inline constexpr int team_block_threads = 128;

template <class Body>
__global__ void run_teams(int64_t count, int width, const Body body) {
  const int64_t index = int64_t{blockIdx.x} * (team_block_threads / width) + threadIdx.x / width;
  if (index < count) body(Team{static_cast<int>(threadIdx.x % width), width}, index);
}
#endif

/// Calls `body(team, i)` on all `width` lanes of a team, for each i below `count`.
template <class Body>
void for_each_team(const LaunchMode& mode, int64_t count, int width, const Body& body) {
#ifdef __CUDACC__
  if (mode.measuring || count == 0) return;
  const auto blocks = static_cast<unsigned>(parts_of(count * width, team_block_threads));
  run_teams<<<blocks, team_block_threads, 0, driver::stream()>>>(count, width, Gated<Body>{mode.gate, body});
  driver::check_launch();
#else
  for_each(mode, count, [&](int64_t i) {
    for (int lane = 0; lane < width; ++lane) body(Team{lane, width}, i);
  });
#endif
}

}  // namespace spool::detail::gpu
