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

}  // namespace spool::detail
