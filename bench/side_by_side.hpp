// For programs whose one source builds against Spool and, through peers/libtorch, against LibTorch.
// Their command line is THREADS [ROW...], and they print what compare.py reads.
#pragma once
#include <spool/spool.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "bench/timing.hpp"

namespace bench {
using spool::Tensor;
using Dims = std::vector<int64_t>;

/// Random tensors from a generator of its own, so that all libraries start from the same numbers.
class Source {
 public:
  Tensor uniform(const Dims& dims, double bound = 1) {
    std::vector<float> values(count_of(dims));
    for (float& value : values) value = static_cast<float>((2 * next() - 1) * bound);
    return spool::tensor(values, dims);
  }

  Tensor indices(const Dims& dims, int64_t limit) {
    std::vector<int64_t> values(count_of(dims));
    for (int64_t& value : values) value = below(limit);
    return spool::tensor(values, dims);
  }

  /// One entry in each of `per_row` equal stretches of a row.
  Tensor csr(int64_t rows, int64_t cols, int64_t per_row) {
    std::vector<int64_t> row_ptr{0}, columns;
    const int64_t stretch = cols / per_row, entries = rows * per_row;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t k = 0; k < per_row; ++k) columns.push_back(k * stretch + below(stretch));
      row_ptr.push_back((row + 1) * per_row);
    }
    return spool::sparse_csr(spool::tensor(row_ptr, {rows + 1}), spool::tensor(columns, {entries}),
                             uniform({entries}), {rows, cols});
  }

 private:
  static size_t count_of(const Dims& dims) {
    return static_cast<size_t>(std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies()));
  }
  double next() {
    state_ = state_ * 6364136223846793005ULL + 1442695040888963407ULL;
    return static_cast<double>(state_ >> 40) / (1 << 24);
  }
  int64_t below(int64_t limit) { return static_cast<int64_t>(next() * static_cast<double>(limit)); }

  uint64_t state_ = 1;
};

/// Sets the thread count, and knows which rows were asked for: all, if none is named.
class CommandLine {
 public:
  CommandLine(int argc, char** argv) : rows_(argv + std::min(argc, 2), argv + argc) {
    spool::set_num_threads(argc > 1 ? std::max(std::atoi(argv[1]), 1) : 1);
  }
  bool wants(const std::string& row) const {
    return rows_.empty() || std::find(rows_.begin(), rows_.end(), row) != rows_.end();
  }
  const std::vector<std::string>& rows() const { return rows_; }

 private:
  std::vector<std::string> rows_;
};

/// The time counts only if the libraries agree on `check`.
inline void report(const std::string& row, const char* mode, double us, double check) {
  std::printf("%s %s %.4f %.7g\n", row.c_str(), mode, us, check);
  std::fflush(stdout);
}

}  // namespace bench
