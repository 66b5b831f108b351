// Convolutions with one channel and one filter to a group. The planes of the whole batch go a vector's worth
// at a time, one to a lane, so neither the size of the image nor the stride leaves a lane idle.
#pragma once
#include "ops/internal/conv/blocks.hpp"

namespace spool::detail {

/// `forward` is the convolution itself, here and below.
bool suits_depthwise(const Correlation& forward, DType dtype);

void choose_depthwise(const Correlation& forward, const Epilogue& epilogue, Kernel& kernel);
void choose_depthwise_input_grad(const Correlation& forward, Kernel& kernel);
void choose_depthwise_weight_grad(const Correlation& forward, Kernel& kernel);

}  // namespace spool::detail
