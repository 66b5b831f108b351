#include "ops/matmul/kernels/gemm_f64.hpp"

#include <algorithm>
#include <climits>

#ifdef SPOOL_OPENBLAS
#include <cblas.h>
#else
#include "ops/internal/private_eigen.hpp"
#endif
#ifdef _OPENMP
#include <omp.h>
#endif

namespace spool::kernels {
namespace {

/// C += A B for `columns` of C, whose sums stay in registers.
template <int64_t columns>
void add_columns(const GemmShape& shape, const double* a, const double* b, double* c) {
  for (int64_t i = 0; i < shape.m; ++i) {
    double sums[columns] = {};
    for (int64_t p = 0; p < shape.k; ++p) {
      const double factor = a[i * shape.a.row + p * shape.a.column];
#pragma GCC unroll 8
      for (int64_t j = 0; j < columns; ++j) sums[j] += factor * b[p * shape.b.row + j * shape.b.column];
    }
#pragma GCC unroll 8
    for (int64_t j = 0; j < columns; ++j) c[i * shape.c_row + j] += sums[j];
  }
}

void add_plainly(const GemmShape& shape, const double* a, const double* b, double* c) {
  int64_t j = 0;
  for (; j + 8 <= shape.n; j += 8) add_columns<8>(shape, a, b + j * shape.b.column, c + j);
  for (; j < shape.n; ++j) add_columns<1>(shape, a, b + j * shape.b.column, c + j);
}

void pack_rows(const double* from, int64_t rows, int64_t columns, MatrixStrides strides, double* to) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[i * columns + j] = from[i * strides.row + j * strides.column];
  }
}

#ifdef SPOOL_OPENBLAS
#ifdef _OPENMP
constexpr bool has_openmp = true;
/// OpenBLAS's OpenMP build follows the calling thread's setting, which no other thread sees.
class OneBlasThread {
 public:
  OneBlasThread() { omp_set_num_threads(1); }
  ~OneBlasThread() { omp_set_num_threads(previous_); }
  OneBlasThread(const OneBlasThread&) = delete;
  OneBlasThread& operator=(const OneBlasThread&) = delete;

 private:
  int previous_ = omp_get_max_threads();
};
#else
constexpr bool has_openmp = false;
struct OneBlasThread {};
#endif

constexpr double library_speed = 16;  ///< Multiply-adds in a nanosecond.

/// Other builds have only a process-wide setting, which is the host's. They start no threads up to 64^3.
int64_t library_edge() {
  const int threading = openblas_get_parallel();
  return threading == OPENBLAS_SEQUENTIAL || (has_openmp && threading == OPENBLAS_OPENMP) ? 256 : 64;
}

bool fits_blas(int64_t step, int64_t stride, int64_t length) {
  return step == 1 && stride >= length && stride <= INT_MAX;
}

struct BlasMatrix {
  /// Strides that BLAS cannot express are copied away into `spare`.
  BlasMatrix(const double* from, int64_t rows, int64_t columns, MatrixStrides strides, double* spare)
      : data(from) {
    if (fits_blas(strides.column, strides.row, columns)) {
      stride = static_cast<int>(strides.row);
    } else if (fits_blas(strides.row, strides.column, rows)) {
      stride = static_cast<int>(strides.column);
      transpose = CblasTrans;
    } else {
      pack_rows(from, rows, columns, strides, spare);
      data = spare;
      stride = static_cast<int>(columns);
    }
  }
  const double* data;
  int stride;
  CBLAS_TRANSPOSE transpose = CblasNoTrans;
};

void add_with_library(const GemmShape& shape, const double* a, const double* b, double* c, double* scratch) {
  const BlasMatrix left(a, shape.m, shape.k, shape.a, scratch);
  const BlasMatrix right(b, shape.k, shape.n, shape.b, scratch + shape.m * shape.k);
  [[maybe_unused]] const OneBlasThread one_thread;
  cblas_dgemm(CblasRowMajor, left.transpose, right.transpose, static_cast<int>(shape.m),
              static_cast<int>(shape.n), static_cast<int>(shape.k), 1, left.data, left.stride, right.data,
              right.stride, 1, c, static_cast<int>(shape.c_row));
}
#else
/// With a bound on the sizes, Eigen keeps its panels on the stack, and allocates nothing.
constexpr int cube_edge = 64;
using Square = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor, cube_edge, cube_edge>;

constexpr double library_speed = 4;
int64_t library_edge() { return cube_edge; }

void add_with_library(const GemmShape& shape, const double* a, const double* b, double* c, double* scratch) {
  // Eigen's order of sums follows the alignment of its operands, so it sees only aligned copies.
  using Packed = Eigen::Map<const Square>;
  double* right = scratch + shape.m * shape.k;
  pack_rows(a, shape.m, shape.k, shape.a, scratch);
  pack_rows(b, shape.k, shape.n, shape.b, right);
  Square sums(shape.m, shape.n);
  sums.noalias() = Packed(scratch, shape.m, shape.k) * Packed(right, shape.k, shape.n);
  for (int64_t i = 0; i < shape.m; ++i) {
    for (int64_t j = 0; j < shape.n; ++j) c[i * shape.c_row + j] += sums(i, j);
  }
}
#endif

}  // namespace

GemmF64::GemmF64(const GemmShape& sizes) : shape(sizes), edge(64) {
  const double multiply_adds = static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k);
  // Up to about 8^3, the plain loop is done in the time that a call of a library takes.
  uses_library = multiply_adds > 512 && shape.c_row <= INT_MAX;
  if (uses_library) {
    edge = library_edge();
    scratch_bytes =
        (std::min(shape.k, edge) * (std::min(shape.m, edge) + std::min(shape.n, edge)) + 7) / 8 * 64;
  }
  nanoseconds = static_cast<int64_t>(std::min(multiply_adds / (uses_library ? library_speed : 2), 1e15)) + 20;
}

void GemmF64::run(const GemmOperandsF64& operands, void* scratch, int64_t part, int64_t parts) const {
  const int64_t across = (shape.n + edge - 1) / edge, squares = (shape.m + edge - 1) / edge * across;
  for (int64_t square = squares * part / parts; square < squares * (part + 1) / parts; ++square) {
    const int64_t row = square / across * edge, column = square % across * edge;
    GemmShape cube = shape;
    cube.m = std::min(edge, shape.m - row);
    cube.n = std::min(edge, shape.n - column);
    double* c = operands.c + row * shape.c_row + column;
    for (int64_t i = 0; i < cube.m; ++i) {
      if (operands.column_bias != nullptr) {
        std::copy_n(operands.column_bias + column, cube.n, c + i * shape.c_row);
      } else {
        std::fill_n(c + i * shape.c_row, cube.n, 0.0);
      }
    }
    for (int64_t p = 0; p < shape.k; p += edge) {
      cube.k = std::min(edge, shape.k - p);
      const double* a = operands.a + row * shape.a.row + p * shape.a.column;
      const double* b = operands.b + p * shape.b.row + column * shape.b.column;
      if (uses_library) {
        add_with_library(cube, a, b, c, static_cast<double*>(scratch));
      } else {
        add_plainly(cube, a, b, c);
      }
    }
  }
}

}  // namespace spool::kernels
