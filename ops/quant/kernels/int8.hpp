// The kernels of the ops in ops/internal/int8.hpp. They read the weights as they are stored.
#pragma once
#include <algorithm>
#include <utility>

#include "ops/internal/kernels/byte_products.hpp"
#include "ops/internal/kernels/sizes.hpp"
#include "ops/pool/kernels/pool.hpp"

namespace spool::kernels {

/// The first window and the end of those whose taps from `first_tap` to `last_tap` all lie in the image.
inline std::pair<int64_t, int64_t> windows_inside(const PoolAxis& axis, int64_t first_tap, int64_t last_tap) {
  const auto windows_before = [&](int64_t position) {
    return std::clamp<int64_t>((position + axis.padding + axis.stride - 1) / axis.stride, 0, axis.windows);
  };
  const int64_t first = windows_before(-first_tap * axis.dilation);
  return {first, std::max(first, windows_before(axis.size - last_tap * axis.dilation))};
}

/// What finishes the sums of each channel: f32, or i32 where a product uses integers alone.
template <class T>
struct PerChannel {
  const T* scales = nullptr;
  const T* bias = nullptr;
  const T* slopes = nullptr;
};

/// The operands of a product, which int8.hpp describes.
struct Int8Operands {
  const int8_t* x;
  const int8_t* weight;
  void* result;
  int64_t slope_step;  ///< 0 if all channels share one slope, else 1.
  /// If this is set, `whole` counts, and otherwise what follows that.
  const int32_t* levels = nullptr;
  PerChannel<int32_t> whole = {};
  PerChannel<float> reals = {};
  const float* input = nullptr;
  const float* output = nullptr;
  float low = 0, high = 0;
};

struct Int8LinearShape {
  /// A piece of work is at most this many rows and outputs, whose sums, 8 KiB, wait on the stack.
  static constexpr int64_t piece_rows = 32;
  static constexpr int64_t piece_outputs = 64;
  int64_t pieces_across() const { return divide_up(outputs, piece_outputs); }
  int64_t pieces() const { return divide_up(rows, piece_rows) * pieces_across(); }

  int64_t rows, depth, outputs;
};

/// A piece of work is one group of one image.
struct Int8ConvShape {
  int64_t groups, channels, outputs;  ///< The last two of one group.
  PoolAxis rows, columns;
};

/// Each product does its pieces from `begin` to `end`, with scratch of its own.
struct Int8Kernels {
  int64_t (*linear_scratch_bytes)(const Int8LinearShape& shape);
  void (*linear)(const Int8LinearShape& shape, const Int8Operands& operands, int64_t begin, int64_t end,
                 void* scratch);
  int64_t (*conv_scratch_bytes)(const Int8ConvShape& shape);
  void (*conv)(const Int8ConvShape& shape, const Int8Operands& operands, int64_t begin, int64_t end,
               void* scratch);
  /// `scratch` has the size of a plane of the image, and 32 bytes more.
  void (*max_pool)(PoolAxis rows, PoolAxis columns, int64_t planes, const int8_t* image, int8_t* result,
                   int8_t* scratch);
  void (*avg_pool)(const PoolShape& shape, int64_t planes, const int8_t* image, const int32_t* terms,
                   int8_t* result);
  void (*add)(const int8_t* a, const int8_t* b, const int32_t* terms, int64_t count, int8_t* result);
};
const Int8Kernels& int8_kernels();

}  // namespace spool::kernels
