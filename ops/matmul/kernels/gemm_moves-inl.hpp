// How the f32 product moves data: operands into panels, and sums into the result. Compiled once per target.
#if defined(SPOOL_GEMM_MOVES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_GEMM_MOVES_INL
#undef SPOOL_GEMM_MOVES_INL
#else
#define SPOOL_GEMM_MOVES_INL
#endif

#include <algorithm>

#include "ops/internal/kernels/gemm.hpp"
#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

using Block = GemmBlock;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t lanes = lanes_of<Floats>;
/// Rows that are packed, or finished from a buffer, together: whole tiles and whole vectors.
constexpr int64_t strip_rows = 48;

/// Where the sums of one block of the depth go, and what is done to them first. See GemmOperands.
struct Destination {
  float* c;
  int64_t c_row;
  const float* addend;
  const float* column_bias;
  const float* one_bias;  ///< For all sums, where C is a column that is computed as a row.
  const float* gate;
  float scale;
  bool relu;
};

/// Later blocks add to the earlier ones, and only the last one finishes the sums.
HWY_INLINE Destination destination_of(const Gemm& gemm, const GemmOperands& operands, bool first, bool last) {
  const float* addend = first ? operands.addend : operands.c;
  if (!last) return {operands.c, gemm.shape.c_row, addend, nullptr, nullptr, nullptr, operands.scale, false};
  Destination to{operands.c, gemm.shape.c_row, addend,         operands.column_bias,
                 nullptr,    operands.gate,    operands.scale, operands.relu};
  if (gemm.swaps_operands && !gemm.turns_result) std::swap(to.column_bias, to.one_bias);
  return to;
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

/// The columns of a tile, as whole vectors. The last starts at `last`, and may overlap the one before it.
template <int64_t vectors, class Tag = Floats>
struct WholeVectors {
  using D = Tag;
  HWY_INLINE int64_t start(int64_t v) const { return v + 1 < vectors ? v * lanes_of<D> : last; }
  HWY_INLINE hn::Vec<D> load(const float* line, int64_t v) const { return hn::LoadU(D(), line + start(v)); }
  HWY_INLINE void store(hn::Vec<D> sums, float* line, int64_t v) const {
    hn::StoreU(sums, D(), line + start(v));
  }
  int64_t last = (vectors - 1) * lanes_of<D>;
};

/// The columns of a tile that is narrower than a vector.
struct PartialVector {
  using D = Floats;
  HWY_INLINE Vector load(const float* line, int64_t /*v*/) const { return load_first(D(), line, count); }
  HWY_INLINE void store(Vector sums, float* line, int64_t /*v*/) const {
    store_first(sums, D(), line, count);
  }
  int64_t count;
};

/// Finishes and stores a tile. All loads come before the first store, so its vectors may overlap.
template <class Columns, int64_t rows, int64_t vectors>
HWY_INLINE void finish_tile(const Columns columns, hn::Vec<typename Columns::D> (&sums)[rows][vectors],
                            const Destination& to, int64_t row, int64_t column) {
  const typename Columns::D d;
  const int64_t c_row = to.c_row, corner = row * c_row + column;
  float* c = to.c + corner;
  if (to.addend != nullptr) {
    const float* addend = to.addend + corner;
    const auto scale = hn::Set(d, to.scale);
    SPOOL_EACH_SUM_AND(addend) sums[i][v] = hn::MulAdd(sums[i][v], scale, columns.load(addend, v));
  }
  if (to.column_bias != nullptr) {
    const float* bias = to.column_bias + column;
    SPOOL_EACH_SUM sums[i][v] = hn::Add(sums[i][v], columns.load(bias, v));
  }
  if (rows == 1 && to.one_bias != nullptr) {
    const auto bias = hn::Set(d, *to.one_bias);
    SPOOL_EACH_SUM sums[i][v] = hn::Add(sums[i][v], bias);
  }
  if (to.relu) {
    SPOOL_EACH_SUM sums[i][v] = rectify(sums[i][v]);
  }
  if (to.gate != nullptr) {
    const float* gate = to.gate + corner;
    SPOOL_EACH_SUM_AND(gate) sums[i][v] = let_through(columns.load(gate, v), sums[i][v]);
  }
  SPOOL_EACH_SUM_AND(c) columns.store(sums[i][v], c, v);
}

/// The same for `count` sums of one row, a vector at most.
HWY_INLINE void finish_piece(Vector sums, int64_t count, const Destination& to, int64_t row, int64_t column) {
  Vector tile[1][1] = {{sums}};
  if (count == lanes) return finish_tile(WholeVectors<1>(), tile, to, row, column);
  finish_tile(PartialVector{count}, tile, to, row, column);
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

/// Finishes and stores a block of C's transpose, from rows of sums that are padded to whole vectors.
HWY_NOINLINE void finish_transposed_block(const float* sums, int64_t stride, const Destination to,
                                          const Block block) {
  for (int64_t j = 0; j < block.columns; j += 4) {
    Vector turned[4];
    int64_t i = 0;
    for (; i + lanes <= block.rows && j + 4 <= block.columns; i += lanes) {
      load_transposed(sums + i * stride + j, stride, lanes - 1, turned);
      Vector tile[4][1] = {{turned[0]}, {turned[1]}, {turned[2]}, {turned[3]}};
      finish_tile(WholeVectors<1>(), tile, to, block.column + j, block.row + i);
    }
    for (; i < block.rows; i += lanes) {
      const int64_t count = std::min(lanes, block.rows - i);
      load_transposed(sums + i * stride + j, stride, count - 1, turned);
      const Vector lines[4] = {turned[0], turned[1], turned[2], turned[3]};
      for (int64_t line = 0; line < std::min<int64_t>(4, block.columns - j); ++line)
        finish_piece(lines[line], count, to, block.column + j + line, block.row + i);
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

/// Copies `count` columns, a vector at most, into whole vectors that are `width` apart.
HWY_INLINE void pack_vector(const float* from, const MatrixStrides strides, int64_t depth, int64_t count,
                            float* to, int64_t width) {
  const Floats d;
  if (strides.column == 1) {
    for (int64_t p = 0; p < depth; ++p) {
      const float* line = from + p * strides.row;
      hn::Store(count == lanes ? hn::LoadU(d, line) : load_first(d, line, count), d, to + p * width);
    }
  } else if (strides.row == 1 && depth >= 4 && count == lanes) {
    pack_turned(from, strides.column, depth, lanes, to, width);
  } else if (strides.row == 1 && depth >= 4) {
    pack_turned(from, strides.column, depth, count, to, width);
  } else {
    for (int64_t p = 0; p < depth; ++p) {
      hn::Store(hn::Zero(d), d, to + p * width);
      for (int64_t i = 0; i < count; ++i) to[p * width + i] = from[p * strides.row + i * strides.column];
    }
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
    pack_vector(from + j * strides.column, strides, depth, std::min(lanes, columns - j),
                to + j / width * width * depth + j % width, width);
  }
}

}  // namespace
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
