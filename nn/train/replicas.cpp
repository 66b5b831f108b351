#include "nn/internal/replicas.hpp"

#include <spool/ops/create.hpp>
#include <spool/ops/loss.hpp>
#include <spool/ops/views.hpp>

namespace spool::detail {
namespace {

bool has_labels(const Tensor& y) { return !is_floating(y.dtype()) && !y.is_sparse() && y.numel() > 0; }

/// The labels that are not ignored; for other targets, `rows`.
double count_labels(const Tensor& y, double rows) {
  if (!has_labels(y)) return rows;
  return static_cast<double>(y.numel() - std::ranges::count(y.to(Device::cpu).to_vector<int64_t>(),
                                                            CrossEntropyOptions().ignore_index));
}

}  // namespace

ReplicaShard Replicas::shard_of(const Tensor& x, const Tensor& y) const {
  const auto unit = static_cast<double>(std::max<int64_t>(y.numel() / y.size(0), 1));
  const auto labelled_rows = [&](const Tensor& part) {
    return count_labels(part, static_cast<double>(part.size(0)) * unit) / unit;
  };
  const double all = labelled_rows(y);
  if (count == 1) return {{x, y}, 1, all, all, unit};
  const ReplicaRows own(x.size(0), rank, count);
  const Tensor own_y = slice(y, 0, own.begin, own.end);
  const double labelled = labelled_rows(own_y);
  return {{slice(x, 0, own.begin, own.end).clone(), labelled > 0 ? own_y.clone() : zeros_like(own_y)},
          static_cast<double>(own.count) / static_cast<double>(x.size(0)),
          own.count > 0 ? labelled : 0,
          all,
          unit};
}

ReplicaShard Replicas::shard_of_own(std::vector<Tensor> tensors, double rows) const {
  const double labelled = rows > 0 ? count_labels(tensors.back(), rows) : 0;
  if (labelled == 0) tensors.back() = zeros_like(tensors.back());
  double all[] = {rows, labelled};
  sum(all);
  return {std::move(tensors), rows / all[0], labelled, all[1], 1};
}

}  // namespace spool::detail
