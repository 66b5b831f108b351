#include "ops/quant/kernels/int8.hpp"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quant/kernels/int8.cpp"
#include <hwy/foreach_target.h>

#include "ops/quant/kernels/int8_conv-inl.hpp"
#include "ops/quant/kernels/int8_linear-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace int8 {
namespace {

int8_t largest_in_window(const PoolAxis& rows, const PoolAxis& columns, const int8_t* image, int64_t y,
                         int64_t x) {
  int8_t largest = INT8_MIN;
  for (int64_t i = 0; i < rows.taps; ++i) {
    const int64_t row = y * rows.stride + i * rows.dilation - rows.padding;
    for (int64_t j = 0; j < columns.taps && row >= 0 && row < rows.size; ++j) {
      const int64_t column = x * columns.stride + j * columns.dilation - columns.padding;
      if (column >= 0 && column < columns.size)
        largest = std::max(largest, image[row * columns.size + column]);
    }
  }
  return largest;
}

/// Vectors find the maximum of a window at every pixel, and the results are picked from those. Windows that
/// cross an edge are done one by one.
void max_pool(PoolAxis rows, PoolAxis columns, int64_t planes, const int8_t* image, int8_t* result,
              int8_t* maxima) {
  const hn::CappedTag<int8_t, 32> d;
  constexpr int64_t step = lanes_of<decltype(d)>;
  const int64_t pixels = rows.size * columns.size;
  const int64_t corners =
      pixels - (rows.taps - 1) * rows.dilation * columns.size - (columns.taps - 1) * columns.dilation;
  const int8_t* end = result + planes * rows.windows * columns.windows;
  const auto [top, bottom] = windows_inside(rows, 0, rows.taps - 1);
  const auto [left, right] = windows_inside(columns, 0, columns.taps - 1);
  for (int64_t plane = 0; plane < planes; ++plane, image += pixels) {
    for (int64_t next = 0; next < corners && corners >= step; next += step) {
      const int64_t corner = std::min(next, corners - step);
      auto largest = hn::Set(d, INT8_MIN);
      for (int64_t i = 0; i < rows.taps; ++i) {
        const int8_t* row = image + corner + i * rows.dilation * columns.size;
        for (int64_t j = 0; j < columns.taps; ++j)
          largest = hn::Max(largest, hn::LoadU(d, row + j * columns.dilation));
      }
      hn::StoreU(largest, d, maxima + corner);
    }
    for (int64_t y = 0; y < rows.windows; ++y, result += columns.windows) {
      int64_t x = 0;
      if (corners >= step && y >= top && y < bottom) {
        for (; x < left; ++x) result[x] = largest_in_window(rows, columns, image, y, x);
        const int64_t start = (y * rows.stride - rows.padding) * columns.size - columns.padding;
        // What a vector writes past `right` is written again later.
        const hn::CappedTag<int8_t, 16> narrow;
        for (; columns.stride == 2 && x < right && x + 16 <= end - result; x = std::min(x + 16, right)) {
          const int8_t* from = maxima + start + 2 * x;
          hn::StoreU(hn::ConcatEven(narrow, hn::LoadU(narrow, from + 16), hn::LoadU(narrow, from)), narrow,
                     result + x);
        }
        for (; x < right; ++x) result[x] = maxima[start + x * columns.stride];
      }
      for (; x < columns.windows; ++x) result[x] = largest_in_window(rows, columns, image, y, x);
    }
  }
}

template <class Form>
constexpr Int8Kernels kernels_of{Linear<Form>::scratch_bytes, Linear<Form>::run, Conv<Form>::scratch_bytes,
                                 Conv<Form>::run, max_pool};

}  // namespace
}  // namespace int8

const Int8Kernels& int8_table() {
#if HWY_TARGET == HWY_AVX3
  if (use_byte_products && __builtin_cpu_supports("avx512vnni")) return int8::kernels_of<int8::ByteForm>;
#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128
  if (use_byte_products && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
    return int8::kernels_of<int8::ByteForm>;
#endif
  return int8::kernels_of<int8::PairForm>;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(int8_table);
const Int8Kernels& int8_kernels() { return HWY_DYNAMIC_DISPATCH(int8_table)(); }
}  // namespace spool::kernels
#endif
