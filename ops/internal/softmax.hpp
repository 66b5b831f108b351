// Softmax and its logarithm, along one dim of contiguous tensors.
#pragma once
#include "core/internal/op.hpp"
#include "ops/internal/kernels/softmax.hpp"

namespace spool::detail {

using kernels::SoftmaxKind;

struct SoftmaxAttrs {
  int64_t dim;
  SoftmaxKind kind;  ///< `logarithm` for log_softmax_op, and one of the others for softmax_op.
};
extern const Op softmax_op;
extern const Op log_softmax_op;
/// For any kind. Inputs: the forward result, and its gradient. It has no backward rule itself.
extern const Op softmax_backward_op;

}  // namespace spool::detail
