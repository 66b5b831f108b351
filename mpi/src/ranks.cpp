// The functions of <spool/mpi.hpp> that need no model.
#include <spool/mpi.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "core/internal/random_state.hpp"
#include "mpi/src/exchange.hpp"
#include "mpi/src/world.hpp"
#include "nn/internal/replicas.hpp"

namespace spool::detail {

ShardedBatchSource::ShardedBatchSource(std::span<const Tensor> tensors, const BatchOptions& options)
    : whole_(tensors, options), tensors_(tensors.begin(), tensors.end()), size_(options.size) {}

Tensor ShardedBatchSource::draw_order() const {
  if (recording()) fail("mpi::batches", "cannot be called inside a compiled step");
  World& world = World::get();
  world.begin_batch(1);
  world.meet_or_throw("mpi::batches", static_cast<int64_t>(fingerprint(fmt::format(
                                          "{} {} {} {}", tensors_[0].size(0), size_, first(), last()))));
  for (const World::Ticket& ticket : world.tickets()) {
    if (ticket.value == world.tickets()[0].value) continue;
    fail("mpi::batches", "the ranks differ in their rows or options; rank {} has {} rows in batches of {}",
         world.rank(), tensors_[0].size(0), size_);
  }
  world.broadcast(random_state_data(), 2 * sizeof(int64_t), 0);
  return whole_.draw_order();
}

void ShardedBatchSource::take(const Tensor& order, int64_t batch, std::span<Tensor> out) const {
  if (batch >= last()) fail("mpi::batches", "there is no batch {} among {}", batch, last());
  const int64_t begin = batch * size_;
  const Tensor rows = mpi::shard(slice(order, 0, begin, begin + std::min(size_, order.numel() - begin)));
  for (size_t i = 0; i < out.size(); ++i) out[i] = gather(tensors_[i], rows.to(tensors_[i].device()));
}

}  // namespace spool::detail

namespace spool::mpi {

using namespace detail;

int64_t rank() { return World::get().rank(); }
int64_t size() { return World::get().size(); }
double share() { return World::get().share(); }
int64_t bytes_exchanged() { return World::get().bytes(); }

void set_share(double rows) {
  if (recording())
    fail("mpi::set_share", "a compiled step would not repeat this; split the batch outside it");
  if (!std::isfinite(rows) || rows < 0)
    fail("mpi::set_share", "needs a finite share of at least 0, got {}", rows);
  World::get().begin_batch(rows);
}

Tensor shard(const Tensor& batch) {
  require_defined("mpi::shard", batch);
  if (batch.dim() == 0 || batch.size(0) == 0)
    fail("mpi::shard", "needs a batch with rows, got {}", batch.shape());
  const ReplicaRows rows(batch.size(0), rank(), size());
  set_share(static_cast<double>(rows.count));
  return slice(batch, 0, rows.begin, rows.end);
}

Tensor sum(const Tensor& x) { return combine_over_ranks("mpi::sum", x, Combine::sum); }
Tensor mean(const Tensor& x) { return combine_over_ranks("mpi::mean", x, Combine::mean); }

}  // namespace spool::mpi
