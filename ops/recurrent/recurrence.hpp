// The decompositions of the two ops behind every recurrent layer.
#pragma once
#include "ops/internal/recurrent.hpp"

namespace spool::detail {

TensorList unroll_recurrence(Inputs in, const Attrs& attrs);
TensorList unroll_recurrence_backward(Inputs in, const Attrs& attrs);

}  // namespace spool::detail
