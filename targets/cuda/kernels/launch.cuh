// The two ways in which a kernel is started. Under nvcc they reach the GPU; under a host compiler the same
// bodies run on OpenMP's threads.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstring>

#include "targets/cuda/driver.hpp"
#include "targets/cuda/job.hpp"

#ifdef __CUDACC__
#include <cuda/std/bit>
namespace bits = cuda::std;
#define SPOOL_DEVICE __device__
#define SPOOL_NOT_INLINED __noinline__
#define SPOOL_UNROLL _Pragma("unroll")
// For loops that divide: each copy of a 64-bit division is long.
#define SPOOL_ROLLED _Pragma("unroll 1")
#else
#include <bit>
namespace bits = std;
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

inline constexpr int warp_lanes = 32;
inline constexpr int widest_team = 256;
inline constexpr int least_block_threads = 128;
inline constexpr int64_t threads_to_fill_gpu = 1 << 17;

#ifdef __CUDACC__
template <class Body>
__global__ void run_each(int64_t count, const Body body) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}
#endif

/// Calls `body(i)` for each i below `count`, in any order.
template <class Body>
void for_each(const LaunchMode& mode, int64_t count, const Body& body) {
  if (mode.measuring || count == 0) return;
  Gated<Body> gated{mode.gate, body};
#ifdef __CUDACC__
  constexpr int threads = 2 * least_block_threads;
  void* arguments[] = {&count, &gated};
  driver::launch(reinterpret_cast<const void*>(&run_each<Gated<Body>>), parts_of(count, threads), threads,
                 arguments);
#else
#pragma omp parallel for
  for (int64_t i = 0; i < count; ++i) gated(i);
#endif
}

#ifdef __CUDACC__
/// The `word` of the lane at that distance, in a team of that width.
__device__ inline int exchange_word(int word, int distance, int width) {
  if (distance < warp_lanes) {
    const int lanes = width < warp_lanes ? width : warp_lanes;
    return __shfl_xor_sync((~0U >> (warp_lanes - lanes)) << (threadIdx.x % warp_lanes / lanes * lanes), word,
                           distance);
  }
  __shared__ int words[widest_team];
  words[threadIdx.x] = word;
  __syncthreads();
  word = words[threadIdx.x ^ distance];
  __syncthreads();
  return word;
}
#endif

/// Threads that share a line of elements: some of a warp, or a whole block. On the CPU the lanes take turns.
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
    SPOOL_ROLLED
    for (int distance = width / 2; distance > 0; distance /= 2) {
      int words[sizeof(Total) / sizeof(int)];
      memcpy(words, &total, sizeof(Total));
      for (int& word : words) word = exchange_word(word, distance, width);
      Total other;
      memcpy(&other, words, sizeof(Total));
      total.add(other);
    }
    return total;
#else
    std::vector<Total> totals(static_cast<size_t>(width));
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
  // Further warps meet through shared memory, which only long lines repay, and only if few.
  while (width < widest_team && size >= 32 * width && lines * width < threads_to_fill_gpu) width *= 2;
  return width;
}

#ifdef __CUDACC__
template <class Body>
__global__ void run_teams(int64_t count, int width, const Body body) {
  const int64_t index = int64_t{blockIdx.x} * (blockDim.x / width) + threadIdx.x / width;
  if (index < count) body(Team{static_cast<int>(threadIdx.x % width), width}, index);
}
#endif

/// Calls `body(team, i)` on all `width` lanes of a team, for each i below `count`.
template <class Body>
void for_each_team(const LaunchMode& mode, int64_t count, int width, const Body& body) {
#ifdef __CUDACC__
  if (mode.measuring || count == 0) return;
  Gated<Body> gated{mode.gate, body};
  const int threads = width > warp_lanes ? width : least_block_threads;
  void* arguments[] = {&count, &width, &gated};
  driver::launch(reinterpret_cast<const void*>(&run_teams<Gated<Body>>), parts_of(count * width, threads),
                 threads, arguments);
#else
  for_each(mode, count, [&](int64_t i) {
    for (int lane = 0; lane < width; ++lane) body(Team{lane, width}, i);
  });
#endif
}

}  // namespace spool::detail::gpu
