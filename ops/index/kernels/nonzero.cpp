#include "ops/index/kernels/nonzero.hpp"

#include <bit>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/index/kernels/nonzero.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

/// Looks at bits, not values, so that a denormal counts even where the processor flushes them.
template <class Bits>
HWY_INLINE uint64_t flag_word(const Bits* x, Bits significant) {
  const hn::ScalableTag<Bits> d;
  uint64_t zeros = 0;
#pragma GCC unroll 8
  for (int64_t i = 0; i < 64; i += lanes_of<decltype(d)>) {
    uint64_t piece = 0;
    const auto is_zero = hn::Eq(hn::And(hn::LoadU(d, x + i), hn::Set(d, significant)), hn::Zero(d));
    hn::StoreMaskBits(d, is_zero, reinterpret_cast<uint8_t*>(&piece));
    zeros |= piece << i;
  }
  return ~zeros;
}

template <class Bits, bool has_sign_bit>
int64_t flag_nonzero(const void* x, int64_t count, uint64_t* flags) {
  constexpr Bits significant = std::numeric_limits<Bits>::max() >> (has_sign_bit ? 1 : 0);
  size_t found = 0;
  for (int64_t i = 0; i < count; i += 64) {
    const Bits* values = static_cast<const Bits*>(x) + i;
    Bits padded[64];
    if (count - i < 64) {
      std::memset(padded, 0, sizeof(padded));
      std::memcpy(padded, values, static_cast<size_t>(count - i) * sizeof(Bits));
      values = padded;
    }
    *flags = flag_word(values, significant);
    found += hwy::PopCount(*flags++);
  }
  return static_cast<int64_t>(found);
}

FlagNonzeroFn pick_flag_nonzero(DType dtype) {
  switch (dtype) {
    case DType::f32: return flag_nonzero<uint32_t, true>;
    case DType::f64: return flag_nonzero<uint64_t, true>;
    case DType::f16:
    case DType::bf16: return flag_nonzero<uint16_t, true>;
    case DType::i32: return flag_nonzero<uint32_t, false>;
    case DType::i64: return flag_nonzero<uint64_t, false>;
    default: return flag_nonzero<uint8_t, false>;
  }
}

}  // namespace
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
namespace {

/// The coordinates of a row, which is a line along the last dim, and where it starts and ends.
template <int64_t fixed_rank>
struct RowCursor {
  explicit RowCursor(const Shape& sizes) : shape(sizes), rank(fixed_rank > 0 ? fixed_rank : sizes.rank()) {}

  /// Counts up row by row; only a long jump divides.
  HWY_INLINE void move_to(int64_t position) {
    if ((position - end) / 8 >= length) {
      int64_t rows_before = position / length;
      end = (rows_before + 1) * length;
      for (int64_t dim = rank - 2; dim >= 0; rows_before /= shape[dim--]) row[dim] = rows_before % shape[dim];
    }
    for (; position >= end; end += length) {
      for (int64_t dim = rank - 2; dim >= 0 && ++row[dim] == shape[dim]; --dim) row[dim] = 0;
    }
  }

  const Shape shape;
  const int64_t rank;
  const int64_t length = shape.back();
  int64_t end = length;
  int64_t row[Shape::max_rank] = {};
};

template <int64_t fixed_rank>
void write_coordinates(const Shape& shape, const uint64_t* flags, int64_t first_word, int64_t count,
                       int64_t* out) {
  RowCursor<fixed_rank> cursor(shape);
  const int64_t rank = fixed_rank > 0 ? fixed_rank : shape.rank();
  const int64_t* const out_end = out + count * rank;
  for (int64_t word = first_word; out != out_end; ++word) {
    for (uint64_t left = flags[word]; left != 0 && out != out_end; left &= left - 1) {
      const int64_t position = word * 64 + std::countr_zero(left);
      if (fixed_rank != 1 && position >= cursor.end) cursor.move_to(position);
      for (int64_t dim = 0; dim < rank - 1; ++dim) *out++ = cursor.row[dim];
      *out++ = position - (cursor.end - cursor.length);
    }
  }
}

}  // namespace

HWY_EXPORT(pick_flag_nonzero);

FlagNonzeroFn flag_nonzero_kernel(DType dtype) { return HWY_DYNAMIC_DISPATCH(pick_flag_nonzero)(dtype); }

CoordinatesFn coordinates_kernel(int64_t rank) {
  switch (rank) {
    case 1: return write_coordinates<1>;
    case 2: return write_coordinates<2>;
    case 3: return write_coordinates<3>;
    case 4: return write_coordinates<4>;
    default: return write_coordinates<0>;
  }
}

}  // namespace spool::kernels
#endif
