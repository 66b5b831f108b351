#pragma once
#include <spool/nn/fit.hpp>

namespace spool::detail {

/// Checks the data, and gives narrow integer targets the dtype that the losses take.
Dataset checked_data(const char* which, const Dataset& data);

/// Checks the options, and fills in the default loss and metrics for these targets.
FitOptions completed(FitOptions options, const Tensor& targets);

/// The series that a run with these completed options fills, all empty.
History empty_history(const FitOptions& options);

}  // namespace spool::detail
