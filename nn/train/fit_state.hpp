// What fit() remembers from batch to batch, and so what a checkpoint must hold. Its keys are a stored format.
#pragma once
#include <spool/nn/fit.hpp>

#include "nn/train/fit_scores.hpp"

namespace spool::detail {

struct FitState {
  /// The hooks in the midst of which a run can be saved, by their stored numbers.
  enum class Hook : int64_t { none, batch_end, epoch_end };

  StateDict state_dict() const;
  /// Refuses a state with other keys or other rows, and then changes nothing.
  void load(int64_t saved_epoch, int64_t saved_batch, const StateDict& saved);

  int64_t epoch = 0;
  int64_t batch = 0;
  uint64_t seed = 0;  ///< Of every epoch's order.
  /// The same for all new runs, or a second fit() would validate on rows that the first has trained on.
  /// A small number could be the seed that made the data, and the split would then follow their values.
  uint64_t split_seed = 0x2545F4914F6CDD1D;
  Hook hook = Hook::none;  ///< Which the callbacks are being called for.
  int64_t rows = 0;        ///< Of the data. With `batch_size`, it gives the position its meaning.
  int64_t batch_size = 0;
  bool is_seed_given = false;  ///< By a loader, so that a saved run must have had the same.
  ScoreSums sums;              ///< Over this epoch so far.
  History history;
  StateDict best_weights;  ///< Empty unless they are to be restored.
};

}  // namespace spool::detail
