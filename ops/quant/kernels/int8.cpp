#include "ops/quant/kernels/int8.hpp"

#include "core/internal/system.hpp"
#include "ops/internal/int8.hpp"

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

int32_t sum_of(const int8_t* codes, int64_t count) {
  int32_t sum = 0;
  int64_t i = 0;
  if (count >= word_lanes) {
    WordVec sums = hn::Zero(Words());
    for (; i + word_lanes <= count; i += word_lanes) sums = sums + load_words(codes + i, word_lanes);
    sum = hn::GetLane(hn::SumOfLanes(Words(), sums));
  }
  for (; i < count; ++i) sum += codes[i];
  return sum;
}

void avg_pool(const PoolShape& shape, int64_t planes, const int8_t* image, const int32_t* terms,
              int8_t* result) {
  const PoolAxis& columns = shape.columns;
  const int64_t pixels = shape.rows.size * columns.size, windows = shape.rows.windows * columns.windows;
  const auto from = static_cast<int8_t>(terms[0]), to = static_cast<int8_t>(terms[1]);
  // A band of planes stays in the cache while each window is placed once for all of them.
  const int64_t band = std::max<int64_t>(1, 16384 / pixels);
  for (int64_t first = 0; first < planes; first += band) {
    for (int64_t window = 0; window < windows; ++window) {
      const auto [top, bottom, height] = span_of(shape, shape.rows, window / columns.windows);
      const auto [left, right, width] = span_of(shape, columns, window % columns.windows);
      const auto multiplier = static_cast<int32_t>(terms[2] / (height * width));
      const auto excess = static_cast<int32_t>(from * (bottom - top) * (right - left));
      // Whole rows are one run.
      const int64_t rows = right - left == columns.size ? 1 : bottom - top;
      const int64_t run = (bottom - top) * (right - left) / rows;
      for (int64_t plane = first; plane < std::min(planes, first + band); ++plane) {
        const int8_t* row = image + plane * pixels + top * columns.size + left;
        int32_t sum = -excess;
        for (int64_t y = 0; y < rows; ++y) sum += sum_of(row + y * columns.size, run);
        result[plane * windows + window] =
            static_cast<int8_t>(std::clamp(to + detail::rescaled(128 * sum, multiplier), -128, 127));
      }
    }
  }
}

void add(const int8_t* a, const int8_t* b, const int32_t* terms, int64_t count, int8_t* result) {
  const Words d;
  const WordVec times_a = hn::Set(d, terms[0]), times_b = hn::Set(d, terms[1]), offset = hn::Set(d, terms[2]);
  const WordVec low = hn::Set(d, terms[3]), high = hn::Set(d, terms[4]);
  store_all(CodeLanes(), result, count, [&](int64_t i, int64_t lanes) SPOOL_INLINE_LAMBDA {
    const auto sum = load_words(a + i, lanes) * times_a + load_words(b + i, lanes) * times_b + offset;
    return hn::DemoteTo(CodeLanes(), hn::Clamp(hn::ShiftRight<16>(sum), low, high));
  });
}

template <class Form>
constexpr Int8Kernels kernels_of{Linear<Form>::scratch_bytes,
                                 Linear<Form>::run,
                                 Conv<Form>::scratch_bytes,
                                 Conv<Form>::run,
                                 max_pool,
                                 avg_pool,
                                 add};

}  // namespace
}  // namespace int8

const Int8Kernels& int8_table() {
#if defined(__GNUC__) && HWY_TARGET == HWY_AVX3
  if (use_byte_products && __builtin_cpu_supports("avx512vnni")) return int8::kernels_of<int8::ByteForm>;
#elif defined(__GNUC__) && HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128
  if (use_byte_products && detail::has_arm_dot_products()) return int8::kernels_of<int8::ByteForm>;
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
