// What fit() remembers from batch to batch, and so what a checkpoint must hold. Its keys are a stored format.
#pragma once
#include <spool/nn/fit.hpp>

namespace spool::detail {

struct FitState {
  StateDict state_dict() const;
  /// Refuses a state with other keys or other rows, and then changes nothing.
  void load(int64_t saved_epoch, int64_t saved_batch, const StateDict& saved);

  int64_t epoch = 0;
  int64_t batch = 0;
  uint64_t seed = 0;  ///< Of the validation split, and of every epoch's order.
  int64_t rows = 0;   ///< Of the data. With `batch_size`, it gives the position its meaning.
  int64_t batch_size = 0;
  std::vector<double> sums;  ///< Over this epoch's rows: the loss, each metric, and 1.
  History history;
  StateDict best_weights;  ///< Empty unless they are to be restored.
};

}  // namespace spool::detail
