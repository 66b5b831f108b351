// Finds the elements that are not zero, through one flag bit per element, 64 to a word.
#pragma once
#include <spool/core/dtype.hpp>
#include <spool/core/shape.hpp>

namespace spool::kernels {

/// Writes the flags of `count` elements, and gives how many are set.
using FlagNonzeroFn = int64_t (*)(const void* x, int64_t count, uint64_t* flags);
FlagNonzeroFn flag_nonzero_kernel(DType dtype);

/// Writes the coordinates in `shape` of the first `count` flags that are set, from word `first_word` on.
using CoordinatesFn = void (*)(const Shape& shape, const uint64_t* flags, int64_t first_word, int64_t count,
                               int64_t* out);
CoordinatesFn coordinates_kernel(int64_t rank);

}  // namespace spool::kernels
