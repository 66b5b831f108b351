// The kernels of the ops in ops/internal/quantize.hpp.
#pragma once
#include "core/internal/kernel.hpp"

namespace spool::kernels {

struct QuantizeKernels {
  detail::BlockFn quantize;
  detail::BlockFn dequantize;
  void (*map_codes)(const int8_t* codes, const int8_t* table, int64_t count, int8_t* out);
};
const QuantizeKernels& quantize_kernels();

}  // namespace spool::kernels
