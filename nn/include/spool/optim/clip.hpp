// Limits on gradients, between backward() and step(). Sparse gradients stay sparse.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// Scales all gradients by one factor, so that their joint norm is at most `max_norm`. Returns the norm that
/// they had. `norm_type` is above 0, and may be infinite.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type = 2);
/// Clamps each element of each gradient to [-clip_value, clip_value].
void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value);

}  // namespace spool
