// A check on values that a compiled step repeats.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool::detail {

/// Refuses a positive count, which takes the place of the {} in `rule`.
void refuse_any(const char* who, const char* rule, const Tensor& count);

}  // namespace spool::detail
