// Fits GemmTuning and ConvTuning again, on one thread.
// Usage: bench_tuning [cold] [CONSTANT...]
// Halves and doubles each constant, and times the random shapes whose plan changes with it. With `cold`, the
// operands come from beyond the second-level cache. Move a constant if that gives a ratio below 0.97 both
// warm and cold, and no vector target loses. Drop its rule if no ratio is above 1.03.
#include <fmt/core.h>
#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <random>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "ops/internal/conv/block_worker.hpp"
#include "ops/internal/kernels/gemm.hpp"

namespace bench {
namespace {

using namespace spool::detail;
using namespace spool::kernels;

constexpr int most_draws = 20'000, most_shapes = 60;
constexpr int64_t most_elements = 1 << 21, most_multiply_adds = 50'000'000;

/// Three operands and a scratch.
class Memory {
 public:
  explicit Memory(bool cold) : cold_(cold) { std::fill_n(values_.get(), 4 * room, 0.0F); }
  /// A cold run takes operands that the runs before it have not touched for a while.
  void move_on(int64_t elements) {
    if (cold_) offset_ = offset_ >= most_elements ? 0 : offset_ + round_up(elements, 1024);
  }
  float* operand(int64_t index) const { return values_.get() + index * room + offset_; }
  float* scratch() const { return values_.get() + 3 * room; }

 private:
  static constexpr int64_t room = 3 * most_elements + 2048 + 272;  // Operands start in different cache sets.
  bool cold_;
  int64_t offset_ = 0;
  hwy::AlignedFreeUniquePtr<float[]> values_ = hwy::AllocateAligned<float>(4 * room);
};

/// As likely in one octave as in any other.
int64_t draw_size(std::mt19937& random, double least, double most) {
  return static_cast<int64_t>(least * std::pow(most / least, std::uniform_real_distribution<>()(random)));
}

/// One of the three products of a dense layer. Half have sizes that are whole vectors.
struct Product {
  using Tuning = GemmTuning;
  explicit Product(std::mt19937& random) {
    const bool round = random() % 2 == 0;
    const auto size = [&] {
      const int64_t drawn = draw_size(random, 1, 4096);
      return round && drawn > 16 ? drawn / 16 * 16 : drawn;
    };
    const int64_t m = size(), n = size(), k = size();
    const auto kind = random() % 3;
    shape = {m,
             n,
             k,
             kind == 2 ? MatrixStrides{1, m} : MatrixStrides{k, 1},
             kind == 0 ? MatrixStrides{1, k} : MatrixStrides{n, 1},
             n};
  }
  int64_t multiply_adds() const { return shape.m * shape.n * shape.k; }
  int64_t elements() const { return std::max({shape.m * shape.k, shape.k * shape.n, shape.m * shape.n}); }

  Gemm plan(const Tuning& tuning) const { return Gemm(shape, tuning); }
  static auto choices(const Gemm& g) {
    return std::tuple(g.form, g.depth, g.width, g.turns_result, g.packs_a, g.packs_b, g.looks_ahead);
  }
  static void run(const Gemm& gemm, const Memory& memory) {
    gemm.run({memory.operand(0), memory.operand(1), memory.operand(2)}, memory.scratch());
  }

  GemmShape shape;
};

/// A convolution that keeps the size of its image, or halves it. One in three is the weight's gradient.
struct Convolution {
  using Tuning = ConvTuning;
  explicit Convolution(std::mt19937& random) : for_weight(random() % 3 == 0) {
    const int64_t batch = draw_size(random, 1, 128), side = draw_size(random, 4, 128);
    const int64_t channels = draw_size(random, 1, 256), filters = draw_size(random, 1, 256);
    const int64_t window = std::array{1, 3, 3, 3, 5, 7}[random() % 6], stride = random() % 5 == 0 ? 2 : 1;
    problem = Correlation::forward({stride, window / 2, 1, 1, side, window, divide_up(side, stride)}, batch,
                                   channels, filters);
  }
  int64_t multiply_adds() const { return problem.multiply_adds(); }
  int64_t elements() const {
    const int64_t planes = problem.batch * std::max(problem.channels, problem.filters);
    return std::max(planes * problem.rows.in_size * problem.columns.in_size, problem.weights_per_group);
  }

  Blocking plan(const Tuning& tuning) const {
    return {problem, 4, conv_kernels(0.0F).lanes, for_weight, tuning};
  }
  static auto choices(const Blocking& b) {
    return std::tuple(b.images, b.rows, b.columns, b.channels, b.shares_columns);
  }
  void run(const Blocking& blocking, const Memory& memory) const {
    BlockWorker<float> worker(problem, blocking, conv_kernels(0.0F), memory.scratch(), 0);
    float *image = memory.operand(0), *weight = memory.operand(1), *result = memory.operand(2);
    for (int64_t i = 0; i < blocking.count(problem); ++i) {
      const Block block = blocking.at(problem, i);
      for_weight ? worker.add_to_filters(block, image, result, weight)
                 : worker.apply_filters(block, image, weight, nullptr, {}, result);
    }
  }

  bool for_weight;
  Correlation problem;
};

/// The thread's own time, which other programs disturb less than they do the clock on the wall.
double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// The second plan's time over the first's. They take turns, and each counts with its best.
template <class Job, class Plan>
double time_ratio(const Job& job, const std::array<Plan, 2>& plans, Memory& memory) {
  const int64_t calls = 1 + 1'000'000 / (job.multiply_adds() + 1000);
  std::array<double, 2> least{INFINITY, INFINITY};
  for (size_t turn = 0; turn < 14; ++turn) {
    const double start = thread_seconds();
    for (int64_t call = 0; call < calls; ++call) {
      memory.move_on(job.elements());
      job.run(plans[turn % 2], memory);
    }
    least[turn % 2] = std::min(least[turn % 2], thread_seconds() - start);
  }
  return least[1] / least[0];
}

template <class Job>
void try_constant(const char* name, int64_t Job::Tuning::*constant, Memory& memory) {
  const typename Job::Tuning present;
  fmt::print("{:22} {:7}", name, present.*constant);
  for (const int64_t value : {present.*constant / 2, present.*constant * 2}) {
    typename Job::Tuning other;
    other.*constant = value;
    std::mt19937 random(1);
    int changed = 0;
    double logs = 0;
    // A constant that decides few plans gets more draws.
    for (int drawn = 0; drawn < most_draws && changed < most_shapes; ++drawn) {
      const Job job(random);
      if (job.multiply_adds() > most_multiply_adds || job.elements() > most_elements) continue;
      const std::array plans{job.plan(present), job.plan(other)};
      if (Job::choices(plans[0]) == Job::choices(plans[1])) continue;
      logs += std::log(time_ratio(job, plans, memory));
      ++changed;
    }
    fmt::print(" {:9.3f} {:6}", std::exp(logs / std::max(changed, 1)), changed);
  }
  fmt::print("\n");
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  std::set<std::string> wanted(argv + 1, argv + argc);
  Memory memory(wanted.erase("cold") > 0);
  const bool all = wanted.empty();
  fmt::print("{:22} {:>7} {:>9} {:>6} {:>9} {:>6}\n", "constant", "value", "halved", "shapes", "doubled",
             "shapes");
#define TRY(Job, name) \
  if (wanted.erase(#name) > 0 || all) try_constant<Job>(#name, &Job::Tuning::name, memory)
  TRY(Product, packing_turned);
  TRY(Product, turning);
  TRY(Product, turning_start);
  TRY(Product, dot_step);
  TRY(Product, straddling_dot_step);
  TRY(Product, dot_totals);
  TRY(Product, sharing_tiles);
  TRY(Product, sharing_panels);
  TRY(Product, followed_stride);
  TRY(Product, many_rows);
  TRY(Product, depth);
  TRY(Product, long_depth);
  TRY(Product, narrow);
  TRY(Product, width);
  TRY(Product, buffered_width);
  TRY(Product, distant_depth);
  TRY(Product, distant_width);
  TRY(Product, block);
  TRY(Product, few_rows);
  TRY(Product, lookahead_steps);
  TRY(Convolution, terms);
  TRY(Convolution, block_bytes);
  TRY(Convolution, most_pixels);
  TRY(Convolution, least_vectors);
  TRY(Convolution, least_weight_vectors);
  TRY(Convolution, products_per_copy);
  TRY(Convolution, products_per_column);
  for (const std::string& name : wanted) fmt::print(stderr, "error: there is no constant {}\n", name);
  return wanted.empty() ? 0 : 1;
}
