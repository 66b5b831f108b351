#pragma once

namespace spool::kernels {

/// For tests and benchmarks: false makes int8_kernels() do without VNNI and Arm's dot product.
inline constinit thread_local bool use_byte_products = true;

}  // namespace spool::kernels
