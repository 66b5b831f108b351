// The product kernels on raw buffers: every form, edge and epilogue against sums in double.
#include "ops/internal/kernels/gemm.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <iterator>
#include <vector>

#include "ops/matmul/kernels/gemm_f64.hpp"

namespace spool::kernels {
namespace {

class Draws {
 public:
  int64_t below(int64_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int64_t>(state_ >> 33) % limit;
  }
  template <class T>
  std::vector<T> values(int64_t count) {
    std::vector<T> drawn(static_cast<size_t>(count));
    for (T& value : drawn) value = static_cast<T>(below(2001) - 1000) / 1000;
    return drawn;
  }
  /// Mostly row-major or column-major, some with gaps; now and then stepped or repeated.
  MatrixStrides strides(int64_t rows, int64_t columns) {
    const int64_t gap = below(3) == 0 ? below(40) : 0, kind = below(12);
    if (kind == 0) return {2 * columns + gap, 2};
    if (kind == 1) return {below(2), below(2)};
    return kind % 2 == 0 ? MatrixStrides{columns + gap, 1} : MatrixStrides{1, rows + gap};
  }
  GemmShape shape(int64_t m, int64_t n, int64_t k) {
    return {m, n, k, strides(m, k), strides(k, n), n + (below(3) == 0 ? 3 : 0)};
  }

 private:
  uint64_t state_ = 1;
};

/// Exactly what a matrix spans, so that a sanitizer sees any access beyond it.
int64_t span(int64_t rows, int64_t columns, MatrixStrides strides) {
  return rows * columns == 0 ? 0 : (rows - 1) * strides.row + (columns - 1) * strides.column + 1;
}

template <class T>
double exact_sum(const GemmShape& shape, const T* a, const T* b, int64_t i, int64_t j) {
  double sum = 0;
  for (int64_t p = 0; p < shape.k; ++p) {
    sum += double{a[i * shape.a.row + p * shape.a.column]} * b[p * shape.b.row + j * shape.b.column];
  }
  return sum;
}

/// Runs all parts, each on scratch that is full of NaN, and returns C.
template <class Plan, class Operands, class T>
std::vector<T> run_parts(const Plan& plan, Operands operands, std::vector<T> c, int64_t parts) {
  struct alignas(64) Line {
    uint64_t bits[8] = {~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
  };
  operands.c = c.data();
  for (int64_t part = 0; part < parts; ++part) {
    std::vector<Line> scratch(static_cast<size_t>(plan.scratch_bytes / 64 + 1));
    plan.run(operands, scratch.data(), part, parts);
    REQUIRE(scratch.back().bits[0] == ~0ULL);
  }
  return c;
}

template <class T, class Expected>
int64_t count_wrong(const GemmShape& shape, const std::vector<T>& before, const std::vector<T>& after,
                    double tolerance, const Expected& expected) {
  int64_t wrong = 0;
  for (size_t at = 0; at < after.size(); ++at) {
    const int64_t i = static_cast<int64_t>(at) / shape.c_row, j = static_cast<int64_t>(at) % shape.c_row;
    const double wanted = j < shape.n ? expected(i, j, at) : before[at];
    const bool right = std::abs(after[at] - wanted) <= (j < shape.n ? tolerance * (1 + std::abs(wanted)) : 0);
    wrong += right ? 0 : 1;
  }
  return wrong;
}

/// A sink that adds what it takes to C shows that each sum arrives once.
void check_sink(const GemmShape& shape, const float* a, const float* b, const std::vector<float>& c,
                int64_t parts) {
  std::vector<float> totals = c;
  const struct Target {
    float* c;
    int64_t c_row;
  } target{totals.data(), shape.c_row};
  const auto add = [](const void* context, const float* sums, int64_t stride, const GemmBlock& block) {
    const Target& to = *static_cast<const Target*>(context);
    for (int64_t i = 0; i < block.rows; ++i) {
      for (int64_t j = 0; j < block.columns; ++j)
        to.c[(block.row + i) * to.c_row + block.column + j] += sums[i * stride + j];
    }
  };
  const GemmSink sink{add, &target, {totals.data()}};
  run_parts(Gemm::for_sink(shape), GemmOperands{.a = a, .b = b, .sink = &sink}, std::vector<float>(), parts);
  CHECK(count_wrong(shape, c, totals, 1e-7 * static_cast<double>(shape.k + 4),
                    [&](int64_t i, int64_t j, size_t at) { return exact_sum(shape, a, b, i, j) + c[at]; }) ==
        0);
}

void check_f32(const GemmShape& shape, Draws& draws) {
  INFO(shape.m, " x ", shape.n, " x ", shape.k, ", A ", shape.a.row, " ", shape.a.column, ", B ", shape.b.row,
       " ", shape.b.column);
  const auto a = draws.values<float>(span(shape.m, shape.k, shape.a));
  const auto b = draws.values<float>(span(shape.k, shape.n, shape.b));
  const auto c = draws.values<float>(span(shape.m, shape.n, {shape.c_row, 1}));
  const auto gate = draws.values<float>(std::ssize(c));
  const auto column_bias = draws.values<float>(shape.n);
  const bool adds = draws.below(3) == 0;
  const GemmOperands operands{.a = a.data(),
                              .b = b.data(),
                              .addend = adds ? c.data() : nullptr,
                              .scale = adds && draws.below(2) == 0 ? -0.75F : 1,
                              .column_bias = draws.below(3) == 0 ? column_bias.data() : nullptr,
                              .relu = draws.below(4) == 0,
                              .gate = draws.below(4) == 0 ? gate.data() : nullptr};
  const Gemm gemm(shape);
  const auto result = run_parts(gemm, operands, c, 1);
  const double tolerance = 1e-7 * static_cast<double>(shape.k + 4);
  CHECK(count_wrong(shape, c, result, tolerance, [&](int64_t i, int64_t j, size_t at) {
          double sum = operands.scale * exact_sum(shape, a.data(), b.data(), i, j) + (adds ? c[at] : 0);
          if (operands.column_bias != nullptr) sum += operands.column_bias[j];
          return (operands.relu && sum < 0) || (operands.gate != nullptr && gate[at] <= 0) ? 0 : sum;
        }) == 0);
  CHECK((run_parts(gemm, operands, c, 2 + draws.below(6)) == result));
  if (adds) {
    std::vector<float> in_place = c;
    GemmOperands onto_itself = operands;
    onto_itself.addend = in_place.data();
    CHECK((run_parts(gemm, onto_itself, std::move(in_place), 1) == result));
  }
  if (Gemm::suits_sink(shape)) check_sink(shape, a.data(), b.data(), c, 1 + draws.below(3));
}

void check_f64(const GemmShape& shape, Draws& draws) {
  INFO(shape.m, " x ", shape.n, " x ", shape.k);
  const auto a = draws.values<double>(span(shape.m, shape.k, shape.a));
  const auto b = draws.values<double>(span(shape.k, shape.n, shape.b));
  const auto c = draws.values<double>(span(shape.m, shape.n, {shape.c_row, 1}));
  const auto bias = draws.values<double>(shape.n);
  const GemmOperandsF64 operands{a.data(), b.data(), nullptr, draws.below(2) == 0 ? bias.data() : nullptr};
  const GemmF64 gemm(shape);
  const auto result = run_parts(gemm, operands, c, 1);
  CHECK(count_wrong(shape, c, result, 1e-13, [&](int64_t i, int64_t j, size_t /*at*/) {
          return exact_sum(shape, a.data(), b.data(), i, j) +
                 (operands.column_bias != nullptr ? operands.column_bias[j] : 0);
        }) == 0);
  CHECK((run_parts(gemm, operands, c, 3) == result));
}

TEST_CASE("gemm: small products of any strides, epilogue and number of parts") {
  Draws draws;
  const auto size = [&] {
    return draws.below(3) == 0 ? 8 * draws.below(10) : 1 + draws.below(1 + draws.below(70));
  };
  for (int round = 0; round < 1500; ++round) {
    const int64_t m = size(), n = size(), k = size();
    check_f32(draws.shape(m, n, k), draws);
    if (round % 8 == 0) check_f64(draws.shape(m, n, k), draws);
  }
}

TEST_CASE("gemm: products that span several blocks") {
  Draws draws;
  const int64_t sizes[][3] = {{1, 1100, 70},  {2, 300, 301},  {1100, 1, 70},    {3, 5, 2051},  {1, 1, 5000},
                              {53, 10, 1030}, {17, 70, 1030}, {101, 90, 270},   {14, 4200, 3}, {300, 270, 9},
                              {140, 200, 60}, {13, 300, 250}, {110, 1100, 130}, {700, 7, 100}};
  for (const auto& [m, n, k] : sizes) {
    for (int form = 0; form < 4; ++form) {
      const GemmShape shape{m,
                            n,
                            k,
                            form / 2 == 0 ? MatrixStrides{k, 1} : MatrixStrides{1, m},
                            form % 2 == 0 ? MatrixStrides{n, 1} : MatrixStrides{1, k},
                            n};
      check_f32(shape, draws);
    }
    check_f32(draws.shape(m, n, k), draws);
    check_f64(draws.shape(m, n, k), draws);
  }
}

}  // namespace
}  // namespace spool::kernels
