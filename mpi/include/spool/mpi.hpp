// Data-parallel training under mpirun. CMake: spool::mpi, pkg-config: spool-mpi. See
// docs/guide/distributed.md.
//
//   const mpi::DataParallel parallel(model);
//   for (auto [x, y] : mpi::batches({images, labels}, {.size = 64, .shuffle = true})) step(x, y);
//
// MPI starts on first use and ends with the program. Use all of this from one thread. What is marked
// "collective" must be called by all ranks in the same order; if it is not, it throws.
#pragma once
#include <spool/nn/batches.hpp>
#include <spool/nn/loader.hpp>
#include <spool/nn/module.hpp>

namespace spool::mpi {

/// 0 and 1 without mpirun.
int64_t rank();
/// The number of ranks.
int64_t size();

/// While one lives, the ranks train its model as one. backward() averages the gradients of the model's
/// parameters, and so is collective; batch norm takes its statistics over all ranks; fit() splits its
/// batches; and each rank draws random numbers of its own, except for randperm().
class DataParallel {
 public:
  /// Collective. Refuses models that differ, and gives every rank the weights, buffers and random state of
  /// rank 0.
  explicit DataParallel(const nn::Module& model);
  ~DataParallel();
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;

  /// Collective. Throws on all ranks unless they hold the same bits in every parameter and buffer.
  void check_in_sync() const;

 private:
  std::vector<nn::NamedTensor> parameters_;
  StateDict state_;
};

/// Begins a batch, of which this rank holds `rows`: its weight in the averages. By default all weigh the
/// same. With 0, a rank must still run the step, on any rows.
void set_share(double rows);
/// What set_share() last set.
double share();

/// This rank's rows of a batch that all ranks hold, dense or CSR. Calls set_share(). A rank without rows gets
/// one that counts for nothing.
Tensor shard(const Tensor& batch);

/// Collective, and allowed in a compiled step. The result has no history.
Tensor sum(const Tensor& x);
/// The same, weighted by the shares: the mean over the whole batch, if `x` is that over this rank's rows. It
/// has a gradient.
Tensor mean(const Tensor& x);

/// The data that this process has put into collectives so far.
int64_t bytes_exchanged();

}  // namespace spool::mpi

namespace spool::detail {

class ShardedBatchSource {
 public:
  ShardedBatchSource(std::span<const Tensor> tensors, const BatchOptions& options);
  int64_t first() const { return whole_.first(); }
  int64_t last() const { return whole_.last(); }
  Tensor draw_order() const;
  void take(const Tensor& order, int64_t batch, std::span<Tensor> out) const;

 private:
  BatchSource whole_;
  std::vector<Tensor> tensors_;
  int64_t size_;
};

}  // namespace spool::detail

namespace spool::mpi {

/// The shard() of each batch that spool::batches() would give on rank 0. Starting a loop is collective.
template <size_t count>
Batches<count, detail::ShardedBatchSource> batches(const Tensor (&tensors)[count],
                                                   const BatchOptions& options) {
  return {tensors, options};
}

/// This rank's part of each batch of `loader.epoch(epoch, start)`. It loads only that, and calls set_share().
inline LoaderEpoch batches(const DataLoader& loader, int64_t epoch, int64_t start = 0) {
  return {loader, epoch, start, {rank(), size(), set_share}};
}

}  // namespace spool::mpi
