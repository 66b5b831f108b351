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

using Block = GemmBlock;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t lanes = lanes_of<Floats>;
/// Rows that are packed, or finished from a buffer, together: whole tiles and whole vectors.
constexpr int64_t strip_rows = 48;

constexpr int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return divide_up(count, unit) * unit; }

/// Hardware prefetchers stop at the end of a page, which long strides cross at every step.
HWY_INLINE void prefetch(const float* from, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(from + i);
}
constexpr int64_t lines_ahead = 6;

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

// Unrolled, so that the sums stay in registers. The second form keeps `line` at row i of a matrix.
#define SPOOL_EACH_VECTOR _Pragma("GCC unroll 8") for (int64_t v = 0; v < vectors; ++v)
#define SPOOL_EACH_SUM _Pragma("GCC unroll 8") for (int64_t i = 0; i < rows; ++i) SPOOL_EACH_VECTOR
#define SPOOL_EACH_SUM_AND(line) \
  _Pragma("GCC unroll 8") for (int64_t i = 0; i < rows; (line) += ++i < rows ? c_row : 0) SPOOL_EACH_VECTOR

/// Finishes and stores whole vectors of sums.
template <class D, int64_t rows, int64_t vectors>
HWY_INLINE void finish_tile(D d, hn::Vec<D> (&sums)[rows][vectors], const Destination& to, int64_t row,
                            int64_t column) {
  const int64_t c_row = to.c_row, corner = row * c_row + column;
  float* c = to.c + corner;
  if (to.accumulate) {
    const float* held = c;
    SPOOL_EACH_SUM_AND(held) sums[i][v] = hn::Add(sums[i][v], hn::LoadU(d, held + v * lanes_of<D>));
  }
  if (to.column_bias != nullptr) {
    const float* bias = to.column_bias + column;
    SPOOL_EACH_SUM sums[i][v] = hn::Add(sums[i][v], hn::LoadU(d, bias + v * lanes_of<D>));
  }
  if (to.row_bias != nullptr) {
    const float* bias = to.row_bias + row;
    SPOOL_EACH_SUM sums[i][v] = hn::Add(sums[i][v], hn::Set(d, bias[i]));
  }
  if (to.relu) {
    SPOOL_EACH_SUM sums[i][v] = rectify(sums[i][v]);
  }
  if (to.gate != nullptr) {
    const float* gate = to.gate + corner;
    SPOOL_EACH_SUM_AND(gate) sums[i][v] = let_through(hn::LoadU(d, gate + v * lanes_of<D>), sums[i][v]);
  }
  SPOOL_EACH_SUM_AND(c) hn::StoreU(sums[i][v], d, c + v * lanes_of<D>);
}

template <class D>
HWY_INLINE hn::Vec<D> load_up_to(D d, const float* from, int64_t count) {
  return count >= lanes_of<D> ? hn::LoadU(d, from) : load_first(d, from, count);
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

/// Finishes and stores `count` columns, a vector at most, from rows of sums that are `stride` apart.
HWY_INLINE void finish_columns(const float* sums, int64_t stride, const Destination to, int64_t row,
                               int64_t rows, int64_t column, int64_t count) {
  const Floats d;
  const Vector bias = to.column_bias != nullptr ? load_up_to(d, to.column_bias + column, count) : hn::Zero(d);
  for (int64_t i = 0, offset = row * to.c_row + column; i < rows; ++i, offset += to.c_row) {
    Vector sum = hn::LoadU(d, sums + i * stride);
    if (to.accumulate) sum = hn::Add(sum, load_up_to(d, to.c + offset, count));
    if (to.column_bias != nullptr) sum = hn::Add(sum, bias);
    if (to.row_bias != nullptr) sum = hn::Add(sum, hn::Set(d, to.row_bias[row + i]));
    if (to.relu) sum = rectify(sum);
    if (to.gate != nullptr) sum = let_through(load_up_to(d, to.gate + offset, count), sum);
    if (count == lanes) {
      hn::StoreU(sum, d, to.c + offset);
    } else {
      store_first(sum, d, to.c + offset, count);
    }
  }
}

/// The same for any block, whose rows are padded to whole vectors.
HWY_NOINLINE void finish_block(const float* sums, int64_t stride, const Destination& to, const Block& block) {
  int64_t j = 0;
  for (; j + lanes <= block.columns; j += lanes)
    finish_columns(sums + j, stride, to, block.row, block.rows, block.column + j, lanes);
  if (j < block.columns)
    finish_columns(sums + j, stride, to, block.row, block.rows, block.column + j,
                   (block.columns - j) % lanes);
}

/// The same for a block of C's transpose, with at most strip_rows rows.
HWY_NOINLINE void finish_transposed_block(const float* sums, int64_t stride, const Destination to,
                                          const Block block) {
  const Floats d;
  for (int64_t j = 0; j < block.columns; j += 4) {
    Vector turned[4];
    int64_t i = 0;
    for (; i + lanes <= block.rows && j + 4 <= block.columns; i += lanes) {
      load_transposed(sums + i * stride + j, stride, lanes - 1, turned);
      Vector tile[4][1] = {{turned[0]}, {turned[1]}, {turned[2]}, {turned[3]}};
      finish_tile(d, tile, to, block.column + j, block.row + i);
    }
    if (i == block.rows) continue;
    HWY_ALIGN float held[4 * strip_rows];
    for (int64_t rest = i; rest < block.rows; rest += lanes) {
      load_transposed(sums + rest * stride + j, stride, block.rows - rest - 1, turned);
#pragma GCC unroll 4
      for (int64_t line = 0; line < 4; ++line) hn::Store(turned[line], d, held + line * strip_rows + rest);
    }
    finish_block(held + i, strip_rows, to,
                 {block.column + j, block.row + i, std::min<int64_t>(4, block.columns - j), block.rows - i});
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
      const float* ahead = from + std::min(p + 3, depth - 1) * strides.row;
      for (int64_t panel = 0; panel < j; panel += width) {
        prefetch(ahead + panel, width);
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
