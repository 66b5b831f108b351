#include <spool/core/settings.hpp>
#include <spool/nn/batches.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "core/internal/random_state.hpp"
#include "nn/modules/option_checks.hpp"
#include "ops/internal/checks.hpp"

namespace spool::detail {
namespace {

constexpr const char* batches_name = "batches";

Tensor seeded_permutation(int64_t count, uint64_t seed) {
  const ScopedValue pause(context.recorder, nullptr);
  int64_t* state = random_state_data();
  const ScopedValue restore_seed(state[0], 0);
  const ScopedValue restore_draws(state[1], 0);
  manual_seed(seed);
  return randperm(count);
}

}  // namespace

BatchSource::BatchSource(std::span<const Tensor> tensors, const BatchOptions& options)
    : tensors_(tensors.begin(), tensors.end()), options_(options) {
  require_at_least(batches_name, "size", options.size, 1);
  if (options.seed && !options.shuffle) fail(batches_name, "a seed needs .shuffle = true");
  for (const Tensor& tensor : tensors) {
    require_defined(batches_name, tensor);
    if (tensor.dim() == 0) fail(batches_name, "a scalar has no rows");
    if (tensor.size(0) != tensors[0].size(0)) {
      fail(batches_name, "the tensors differ along dim 0: {} and {}", tensors[0].shape(), tensor.shape());
    }
  }
  rows_ = tensors[0].size(0);
  if (options.rows.defined()) {
    if (options.rows.dim() != 1)
      fail(batches_name, "rows must have one dim, got shape {}", options.rows.shape());
    check_indices(batches_name, options.rows, rows_);
    rows_ = options.rows.size(0);
  }
  end_ = rows_ / options.size + (rows_ % options.size != 0 && !options.drop_last ? 1 : 0);
  if (options.start < 0 || options.start > end_) {
    fail(batches_name, "start {} is out of range for {} batches", options.start, end_);
  }
}

Tensor BatchSource::draw_order() const {
  const Tensor& rows = options_.rows;
  if (!options_.shuffle) return rows.defined() ? rows : arange(rows_);
  const Tensor order = options_.seed ? seeded_permutation(rows_, *options_.seed) : randperm(rows_);
  return rows.defined() ? gather(rows, order.to(rows.device())) : order;
}

void BatchSource::take(const Tensor& order, int64_t batch, std::span<Tensor> out) const {
  if (batch >= end_) fail(batches_name, "there is no batch {} among {}", batch, end_);
  const int64_t begin = batch * options_.size;
  const Tensor rows = slice(order, 0, begin, begin + std::min(options_.size, rows_ - begin));
  for (size_t i = 0; i < out.size(); ++i) out[i] = gather(tensors_[i], rows.to(tensors_[i].device()));
}

}  // namespace spool::detail
