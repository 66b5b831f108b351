#include <spool/core/settings.hpp>
#include <spool/nn/batches.hpp>
#include <spool/nn/data.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/sparse.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "nn/modules/option_checks.hpp"

namespace spool::detail {
namespace {

/// Rows with equal labels form a group, and each group gives its share of the test rows.
Split split_groups(const char* who, const std::vector<double>& labels, const SplitOptions& options) {
  require_probability(who, "test_fraction", options.test_fraction);
  const int64_t rows = std::ssize(labels);
  if (rows < 2 || options.test_fraction == 0 || options.test_fraction == 1) {
    fail(who, "a fraction of {} of {} rows leaves one part empty", options.test_fraction, rows);
  }
  const auto shuffled = batches({arange(rows)}, {.size = rows, .shuffle = true, .seed = options.seed});
  std::map<double, std::vector<int64_t>> groups;
  for (const int64_t row : (*shuffled.begin())[0].to_vector<int64_t>()) {
    if (std::isnan(labels[static_cast<size_t>(row)])) fail(who, "the label of row {} is NaN", row);
    groups[labels[static_cast<size_t>(row)]].push_back(row);
  }
  // The running total is what gets rounded, so that many small groups still give the right number in all.
  const double fraction = std::max(options.test_fraction, 1 / static_cast<double>(rows));
  std::vector<bool> is_test(labels.size());
  int64_t seen = 0;
  int64_t taken = 0;
  for (const auto& [label, members] : groups) {
    seen += std::ssize(members);
    const int64_t due = std::min<int64_t>(std::llround(fraction * static_cast<double>(seen)) - taken,
                                          std::ssize(members) - 1);
    for (int64_t i = 0; i < due; ++i, ++taken)
      is_test[static_cast<size_t>(members[static_cast<size_t>(i)])] = true;
  }
  if (taken == 0)
    fail(who, "{} rows with {} distinct labels leave none for the test part", rows, groups.size());
  std::vector<int64_t> train;
  std::vector<int64_t> test;
  for (int64_t row = 0; row < rows; ++row) (is_test[static_cast<size_t>(row)] ? test : train).push_back(row);
  return {tensor(train), tensor(test)};
}

Tensor largest_sizes(const Tensor& matrix) {
  const CsrArrays arrays = csr_arrays(matrix);
  const std::vector<int64_t> columns = arrays.cols.to_vector<int64_t>();
  const std::vector<double> values = arrays.values.to_vector<double>();
  std::vector<double> largest(static_cast<size_t>(matrix.size(1)));
  for (size_t i = 0; i < columns.size(); ++i) {
    double& size = largest[static_cast<size_t>(columns[i])];
    size = std::max(size, std::abs(values[i]));
  }
  return tensor(largest);
}

}  // namespace
}  // namespace spool::detail

namespace spool {

Split shuffled_split(int64_t rows, const SplitOptions& options) {
  detail::require_at_least("shuffled_split", "rows", rows, 0);
  return detail::split_groups("shuffled_split", std::vector<double>(static_cast<size_t>(rows)), options);
}

Split stratified_split(const Tensor& labels, const SplitOptions& options) {
  if (labels.dim() != 1)
    detail::fail("stratified_split", "the labels must have one dim, got {}", labels.shape());
  return detail::split_groups("stratified_split", labels.to(Device::cpu).to_vector<double>(), options);
}

namespace nn {

Standardize::Standardize(int64_t features) : mean(zeros({features})), scale(ones({features})) {}

Standardize::Standardize(const Tensor& data) {
  if (data.dim() < 2 || data.numel() == 0)
    detail::fail("Standardize", "needs rows of features, got {}", data.shape());
  const NoGrad no_grad;
  const DType dtype = data.dtype() == DType::f64 ? DType::f64 : DType::f32;
  if (data.is_sparse()) {
    scale = detail::largest_sizes(data).to(dtype);
    mean = zeros_like(scale);
  } else {
    // The deviation of a constant column may come out as rounding noise, so those are found apart.
    const Tensor rows = reshape(data, {-1, data.size(-1)}).to(DType::f64);
    mean = spool::mean(rows, 0).to(dtype);
    scale = where(eq(amax(rows, 0), amin(rows, 0)), zeros_like(mean),
                  stddev(rows, 0, {.correction = 0}).to(dtype));
  }
  scale = where(eq(scale, 0), ones_like(scale), scale);
}

Tensor Standardize::forward(const Tensor& x) const {
  if (x.dim() == 0 || x.size(-1) != scale.size(0)) {
    detail::fail("Standardize", "is for {} features, got {}", scale.size(0), x.shape());
  }
  return (x.is_sparse() ? x : x - mean) / scale;
}

Tensor Standardize::inverse(const Tensor& y) const { return y.is_sparse() ? y * scale : y * scale + mean; }

void Standardize::members(Members& members) {
  members.buffer("mean", mean);
  members.buffer("scale", scale);
}

std::string Standardize::settings() const { return std::to_string(scale.size(0)); }

}  // namespace nn
}  // namespace spool
