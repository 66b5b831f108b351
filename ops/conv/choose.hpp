// The CPU kernels of the convolution ops.
#pragma once
#include "ops/internal/conv/blocks.hpp"

namespace spool::detail {

void choose_conv(const Call& call, Kernel& kernel);
void choose_conv_then(const Call& call, const Epilogue& epilogue, Kernel& kernel);
void choose_conv_input_grad(const Call& call, Kernel& kernel);
void choose_conv_weight_grad(const Call& call, Kernel& kernel);
void choose_conv_csr(const Call& call, Kernel& kernel);
void choose_conv_csr_weight_grad(const Call& call, Kernel& kernel);

// Convolutions with one channel and one filter to a group. The planes of the whole batch go a vector's worth
// at a time, one to a lane, so neither the size of the image nor the stride leaves a lane idle.

/// `forward` is the convolution itself, here and below.
bool suits_depthwise(const Correlation& forward, DType dtype);

void choose_depthwise(const Correlation& forward, const Epilogue& epilogue, Kernel& kernel);
void choose_depthwise_input_grad(const Correlation& forward, Kernel& kernel);
void choose_depthwise_weight_grad(const Correlation& forward, Kernel& kernel);

}  // namespace spool::detail
