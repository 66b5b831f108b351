#pragma once
#include <spool/nn/fit.hpp>

namespace spool::detail {

/// Checks the data, and gives narrow integer targets the dtype that the losses take.
Dataset checked_data(const char* which, const Dataset& data);

/// The same for a batch from a loader.
std::vector<Tensor> checked_batch(std::vector<Tensor> batch);

/// The options with the loader's batch size. Refuses those that a loader cannot follow.
FitOptions for_loader(FitOptions options, const DataLoader& loader);

bool has_validation(const FitOptions& options);

/// Checks the options, and fills in the default loss and metrics for these targets.
FitOptions completed(FitOptions options, const Tensor& targets);

/// The series that a run with these completed options fills, all empty.
History empty_history(const FitOptions& options);

}  // namespace spool::detail
