// A small training run with all that a checkpoint must hold: dropout, running statistics, moments, a
// schedule.
#pragma once
#include <spool/spool.hpp>

namespace spool::test {

/// 70 rows of 4 features in 3 classes, the same on every call. Resets the random state.
inline Dataset toy_classes() {
  manual_seed(7);
  const Tensor x = randn({70, 4});
  return {x, argmax(slice(x, 1, 0, 3), 1)};
}

struct ToyTraining {
  static constexpr int batches_per_epoch = 4;

  /// Sets the batch size, the validation split and the schedule.
  History fit(FitOptions options) {
    options.batch_size = 16;
    options.validation_split = 0.2;
    options.schedule = &schedule;
    options.out = nullptr;
    return spool::fit(model, adam, data, options);
  }

  Dataset data = toy_classes();
  nn::Sequential model{nn::Linear(4, 8), nn::BatchNorm1d(8), nn::ReLU(), nn::Dropout(0.1), nn::Linear(8, 3)};
  optim::Adam adam{model.parameters(), {.lr = 0.05}};
  optim::StepLR schedule{adam, {.step_size = 1, .gamma = 0.9}};
};

}  // namespace spool::test
