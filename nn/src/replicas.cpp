#include "nn/src/replicas.hpp"

#include <spool/ops/compare.hpp>
#include <spool/ops/loss.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

namespace spool::detail {

ReplicaShard Replicas::shard_of(const Tensor& x, const Tensor& y) const {
  const auto rows = static_cast<double>(x.size(0));
  if (count == 1) return {x, y, rows, rows};
  const ReplicaRows own(x.size(0), rank, count);
  const auto own_rows = static_cast<double>(own.count);
  ReplicaShard shard{slice(x, 0, own.begin, own.end).clone(), slice(y, 0, own.begin, own.end).clone(),
                     own_rows, own_rows};
  if (own.count == 0 || is_floating(y.dtype())) return shard;
  const auto counted = [](const Tensor& labels) {
    return spool::sum(ne(labels, CrossEntropyOptions().ignore_index)).item<double>();
  };
  if (const double all = counted(y); all > 0) shard.weight = rows * counted(shard.y) / all;
  return shard;
}

}  // namespace spool::detail
