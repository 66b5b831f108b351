#include "nn/internal/replicas.hpp"

#include <spool/ops/create.hpp>
#include <spool/ops/loss.hpp>
#include <spool/ops/views.hpp>

namespace spool::detail {
namespace {

double labelled_rows(const Tensor& y) {
  const auto rows = static_cast<double>(y.size(0));
  if (is_floating(y.dtype()) || y.is_sparse() || y.numel() == 0) return rows;
  const int64_t ignored =
      std::ranges::count(y.to(Device::cpu).to_vector<int64_t>(), CrossEntropyOptions().ignore_index);
  return rows * static_cast<double>(y.numel() - ignored) / static_cast<double>(y.numel());
}

}  // namespace

ReplicaShard Replicas::shard_of(const Tensor& x, const Tensor& y) const {
  const double all = labelled_rows(y);
  if (count == 1) return {x, y, 1, all, all};
  const ReplicaRows own(x.size(0), rank, count);
  const Tensor own_y = slice(y, 0, own.begin, own.end);
  const double labelled = labelled_rows(own_y);
  return {slice(x, 0, own.begin, own.end).clone(), labelled > 0 ? own_y.clone() : zeros_like(own_y),
          static_cast<double>(own.count) / static_cast<double>(x.size(0)), own.count > 0 ? labelled : 0, all};
}

}  // namespace spool::detail
