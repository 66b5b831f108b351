// How the f32 product moves data: operands into panels, and sums into the result. Compiled once per target.
#if defined(SPOOL_GEMM_MOVES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_GEMM_MOVES_INL
#undef SPOOL_GEMM_MOVES_INL
#else
#define SPOOL_GEMM_MOVES_INL
#endif

#include <algorithm>

#include "ops/src/kernels/gemm.hpp"
#include "ops/src/kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t lanes = lanes_of<Floats>;

constexpr int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return divide_up(count, unit) * unit; }

/// Where the sums of one block of the depth go, and what is done to them first. See GemmOperands.
struct Destination {
  float* c;
  int64_t c_row;
  const float* column_bias;
  const float* row_bias;
  const float* gate;
  bool accumulate;
  bool relu;
};

/// Later blocks add to the earlier ones, and only the last one finishes the sums.
HWY_INLINE Destination destination_of(const GemmOperands& operands, int64_t c_row, bool first, bool last) {
  const bool accumulate = operands.accumulate || !first;
  if (!last) return {operands.c, c_row, nullptr, nullptr, nullptr, accumulate, false};
  return {operands.c,    c_row,      operands.column_bias, operands.row_bias,
          operands.gate, accumulate, operands.relu};
}

template <class V>
HWY_INLINE V rectify(V sums) {
  return hn::IfThenZeroElse(hn::Lt(sums, hn::Zero(hn::DFromV<V>())), sums);
}
template <class V>
HWY_INLINE V let_through(V gate, V sums) {
  return hn::IfThenElseZero(hn::Gt(gate, hn::Zero(hn::DFromV<V>())), sums);
}

template <class D>
HWY_INLINE hn::Vec<D> load_up_to(D d, const float* from, int64_t count) {
  return count >= lanes_of<D> ? hn::LoadU(d, from) : load_first(d, from, count);
}

/// Finishes and stores the sums for C[row, column...], of which `count` or a whole vector exist.
template <class D>
HWY_INLINE void finish(D d, hn::Vec<D> sums, const Destination& to, int64_t row, int64_t column,
                       int64_t count) {
  const int64_t offset = row * to.c_row + column;
  if (to.accumulate) sums = hn::Add(sums, load_up_to(d, to.c + offset, count));
  if (to.column_bias != nullptr) sums = hn::Add(sums, load_up_to(d, to.column_bias + column, count));
  if (to.row_bias != nullptr) sums = hn::Add(sums, hn::Set(d, to.row_bias[row]));
  if (to.relu) sums = rectify(sums);
  if (to.gate != nullptr) sums = let_through(load_up_to(d, to.gate + offset, count), sums);
  if (count >= lanes_of<D>) {
    hn::StoreU(sums, d, to.c + offset);
  } else {
    store_first(sums, d, to.c + offset, count);
  }
}

/// Four floats from each of the lines `first`, `first` + 4, and so on. Lines past `last` repeat it.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D d, const float* from, int64_t stride, int64_t first, int64_t last) {
  if constexpr (lanes_of<D> == 4) {
    return hn::LoadU(d, from + std::min(first, last) * stride);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_quads(half, from, stride, first + lanes_of<D> / 2, last),
                       load_quads(half, from, stride, first, last));
  }
}

/// Lane `line` of out[i] is from[line * stride + i].
HWY_INLINE void load_transposed(const float* from, int64_t stride, int64_t last, Vector (&out)[4]) {
  const Floats d;
  const Vector v0 = load_quads(d, from, stride, 0, last), v1 = load_quads(d, from, stride, 1, last);
  const Vector v2 = load_quads(d, from, stride, 2, last), v3 = load_quads(d, from, stride, 3, last);
  const Vector low02 = hn::InterleaveLower(d, v0, v2), low13 = hn::InterleaveLower(d, v1, v3);
  const Vector high02 = hn::InterleaveUpper(d, v0, v2), high13 = hn::InterleaveUpper(d, v1, v3);
  out[0] = hn::InterleaveLower(d, low02, low13);
  out[1] = hn::InterleaveUpper(d, low02, low13);
  out[2] = hn::InterleaveLower(d, high02, high13);
  out[3] = hn::InterleaveUpper(d, high02, high13);
}

/// A rectangle of a matrix.
struct Block {
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

/// `sums` holds the block, with rows `stride` apart and padded to whole vectors.
HWY_NOINLINE void finish_block(const float* sums, int64_t stride, const Destination to, const Block block) {
  const Floats d;
  for (int64_t j = 0; j < block.columns; j += lanes) {
    for (int64_t i = 0; i < block.rows; ++i) {
      finish(d, hn::LoadU(d, sums + i * stride + j), to, block.row + i, block.column + j, block.columns - j);
    }
  }
}

/// The same for a block of C's transpose.
HWY_NOINLINE void finish_transposed_block(const float* sums, int64_t stride, const Destination to,
                                          const Block block) {
  for (int64_t j = 0; j < block.columns; j += 4) {
    for (int64_t i = 0; i < block.rows; i += lanes) {
      Vector turned[4];
      if (block.rows - i >= lanes) {
        load_transposed(sums + i * stride + j, stride, lanes - 1, turned);
      } else {
        load_transposed(sums + i * stride + j, stride, block.rows - i - 1, turned);
      }
      for (int64_t line = 0; line < std::min<int64_t>(4, block.columns - j); ++line) {
        finish(Floats(), turned[line], to, block.column + j + line, block.row + i, block.rows - i);
      }
    }
  }
}

/// Packs `count` columns, a vector at most, whose elements are adjacent down the column.
HWY_INLINE void pack_turned(const float* from, int64_t stride, int64_t depth, int64_t count, float* to,
                            int64_t width) {
  for (int64_t next = 0; next < depth; next += 4) {
    const int64_t p = std::min(next, depth - 4);
    Vector turned[4];
    load_transposed(from + p, stride, count - 1, turned);
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) hn::Store(turned[i], Floats(), to + (p + i) * width);
  }
}

/// Copies [depth, columns] into panels of [depth, width]. Columns are padded to a whole vector.
template <int64_t width>
HWY_NOINLINE void pack_panels(const float* from, const MatrixStrides strides, int64_t depth, int64_t columns,
                              float* to) {
  const Floats d;
  int64_t j = 0;
  if (strides.column == 1) {
    j = columns / width * width;
    for (int64_t p = 0; p < depth && j > 0; ++p) {
      for (int64_t panel = 0; panel < j; panel += width) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < width; v += lanes) {
          hn::Store(hn::LoadU(d, from + p * strides.row + panel + v), d, to + panel * depth + p * width + v);
        }
      }
    }
  }
  for (; j < columns; j += lanes) {
    const float* source = from + j * strides.column;
    float* target = to + j / width * width * depth + j % width;
    const int64_t count = std::min(lanes, columns - j);
    if (strides.column == 1) {
      for (int64_t p = 0; p < depth; ++p) {
        hn::Store(load_up_to(d, source + p * strides.row, count), d, target + p * width);
      }
    } else if (strides.row == 1 && depth >= 4 && count == lanes) {
      pack_turned(source, strides.column, depth, lanes, target, width);
    } else if (strides.row == 1 && depth >= 4) {
      pack_turned(source, strides.column, depth, count, target, width);
    } else {
      for (int64_t p = 0; p < depth; ++p) {
        hn::Store(hn::Zero(d), d, target + p * width);
        for (int64_t i = 0; i < count; ++i)
          target[p * width + i] = source[p * strides.row + i * strides.column];
      }
    }
  }
}

}  // namespace
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
