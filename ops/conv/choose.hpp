// The CPU kernels of the convolution ops.
#pragma once
#include "ops/internal/conv/tiled.hpp"

namespace spool::detail {

void choose_conv_csr(const Call& call, Kernel& kernel);
void choose_conv_csr_weight_grad(const Call& call, Kernel& kernel);

/// Only the forward pass takes an epilogue.
void choose_conv_job(const ConvJob& job, DType dtype, const Epilogue& epilogue, Kernel& kernel);
template <ConvPass Pass>
void choose_conv(const Call& call, Kernel& kernel) {
  choose_conv_job(conv_job(Pass, call.attrs.as<ConvAttrs>(), call), call.out().dtype, {}, kernel);
}

// Convolutions with one channel and one filter to a group. The planes of the whole batch go a vector's worth
// at a time, one to a lane, so neither the size of the image nor the stride leaves a lane idle.
bool suits_depthwise(const ConvJob& job);
void choose_depthwise(const ConvJob& job, const Epilogue& epilogue, Kernel& kernel);

}  // namespace spool::detail
