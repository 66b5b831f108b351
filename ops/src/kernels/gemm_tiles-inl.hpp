// The inner loops of the f32 product, which keep a tile of sums in registers. Compiled once per target.
#if defined(SPOOL_GEMM_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_GEMM_TILES_INL
#undef SPOOL_GEMM_TILES_INL
#else
#define SPOOL_GEMM_TILES_INL
#endif

#include <utility>

#include "ops/src/kernels/gemm_moves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

constexpr bool portable = HWY_TARGET == HWY_EMU128;
constexpr bool has_32_registers = !portable && (HWY_ARCH_ARM_A64 || lanes == 16);

/// A tile leaves a register for each vector of B and one or two for A.
constexpr int64_t tile_rows = portable ? 2 : has_32_registers || lanes == 8 ? 6 : 4;
constexpr int64_t tile_vectors = has_32_registers ? 4 : 2;
constexpr int64_t panel_width = tile_vectors * lanes;
/// Few rows need more columns to have the eight separate sums that hide a multiply-add's latency.
constexpr int64_t widest_tile(int64_t rows) { return rows <= 2 && !portable ? 8 / rows : tile_vectors; }

/// The operands of a row of tiles.
struct Factors {
  const float* a;
  MatrixStrides a_strides;
  const float* b;
  int64_t b_row;
  int64_t b_column;  ///< How far each column moves the start of a tile: 1, or the depth if B is in panels.
  int64_t depth;
};

template <int64_t rows, int64_t vectors>
HWY_INLINE void add_outer_product(Vector (&sums)[rows][vectors], const float* a, int64_t a_row,
                                  const float* b) {
  const Floats d;
  SPOOL_EACH_SUM sums[i][v] = hn::MulAdd(hn::Set(d, a[i * a_row]), hn::LoadU(d, b + v * lanes), sums[i][v]);
}

/// Sums of outer products, for the columns [begin, end) of the factors; `column` is where their first goes.
/// With B in panels and a known `a_step` between A's columns, the loop needs almost no integer work.
template <int64_t rows, int64_t vectors, int64_t a_step = 0>
void outer_tiles(const Factors& factors, const Destination& to, int64_t row, int64_t column, int64_t begin,
                 int64_t end) {
  const Floats d;
  for (int64_t j = begin; j < end; j += vectors * lanes) {
    Vector sums[rows][vectors];
    SPOOL_EACH_SUM sums[i][v] = hn::Zero(d);
    const int64_t a_row = a_step > 1 ? 1 : factors.a_strides.row;
    const int64_t a_column = a_step > 0 ? a_step : factors.a_strides.column;
    const int64_t b_row = a_step > 0 ? panel_width : factors.b_row;
    const float* a = factors.a;
    const float* b = factors.b + j * factors.b_column;
    if constexpr (a_step > 0) {
#pragma GCC unroll 4
      for (int64_t p = 0; p < factors.depth; ++p)
        add_outer_product(sums, a + p * a_column, a_row, b + p * b_row);
    } else {
      for (int64_t p = 0; p < factors.depth; ++p)
        add_outer_product(sums, a + p * a_column, a_row, b + p * b_row);
    }
    finish_tile(d, sums, to, row, column + j);
  }
}

using TilesFn = void (*)(const Factors&, const Destination&, int64_t, int64_t, int64_t, int64_t);

template <int64_t rows, int64_t vectors>
constexpr TilesFn outer_tiles_if_used() {
  if constexpr (vectors <= widest_tile(rows)) return outer_tiles<rows, vectors>;
  return nullptr;
}
template <int64_t... index>
HWY_INLINE TilesFn look_up_tiles(int64_t wanted, std::integer_sequence<int64_t, index...> /*all*/) {
  static constexpr TilesFn table[] = {outer_tiles_if_used<index / 8 + 1, index % 8 + 1>()...};
  return table[wanted];
}
HWY_INLINE TilesFn outer_tiles_of(int64_t rows, int64_t vectors) {
  return look_up_tiles((rows - 1) * 8 + vectors - 1, std::make_integer_sequence<int64_t, tile_rows * 8>());
}

/// The fastest function for tiles of full size on these factors.
HWY_INLINE TilesFn full_tiles_for(const Factors& factors) {
  if constexpr (!portable) {
    const MatrixStrides a = factors.a_strides;
    if (factors.b_row == panel_width && a.column == 1) return outer_tiles<tile_rows, tile_vectors, 1>;
    if (factors.b_row == panel_width && a.column == tile_rows && a.row == 1)
      return outer_tiles<tile_rows, tile_vectors, tile_rows>;
  }
  return outer_tiles<tile_rows, tile_vectors>;
}

/// A dot tile is four columns wide, and each of its sums is a vector along the depth.
constexpr int64_t dot_rows = portable ? 1 : has_32_registers ? 4 : lanes == 8 ? 3 : 2;
using Quad = hn::FixedTag<float, 4>;

template <class D>
HWY_INLINE hn::Vec<Quad> add_quads(D /*d*/, hn::Vec<D> v) {
  if constexpr (lanes_of<D> == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return add_quads(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

/// The totals of four vectors, each added up in the same order.
HWY_INLINE hn::Vec<Quad> totals(const Vector (&sums)[4]) {
  const Floats d;
  const Vector even =
      hn::Add(hn::InterleaveLower(d, sums[0], sums[2]), hn::InterleaveUpper(d, sums[0], sums[2]));
  const Vector odd =
      hn::Add(hn::InterleaveLower(d, sums[1], sums[3]), hn::InterleaveUpper(d, sums[1], sums[3]));
  return add_quads(d, hn::Add(hn::InterleaveLower(d, even, odd), hn::InterleaveUpper(d, even, odd)));
}

/// Dot products of A's rows with B's columns [begin, end). Both are adjacent along the depth, which is a
/// vector at least.
template <int64_t rows>
void dot_tiles(const Factors& factors, const Destination& to, int64_t row, int64_t begin, int64_t end) {
  constexpr int64_t vectors = 4;
  const Floats d;
  const float* a = factors.a;
  const int64_t a_row = factors.a_strides.row, b_column = factors.b_column, depth = factors.depth;
  for (int64_t j = begin; j < end; j += vectors) {
    const float* b[vectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; ++v) b[v] = factors.b + std::min(j + v, end - 1) * b_column;
    Vector sums[rows][vectors];
    SPOOL_EACH_SUM sums[i][v] = hn::Zero(d);
    int64_t p = 0;
    for (; p + lanes <= depth; p += lanes) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; ++v) {
        const Vector column = hn::LoadU(d, b[v] + p);
#pragma GCC unroll 4
        for (int64_t i = 0; i < rows; ++i)
          sums[i][v] = hn::MulAdd(hn::LoadU(d, a + i * a_row + p), column, sums[i][v]);
      }
    }
    if (p < depth) {
      // The last vector steps back over elements that are already counted.
      const auto counted = hn::FirstN(d, static_cast<size_t>(p + lanes - depth));
      p = depth - lanes;
      SPOOL_EACH_SUM {
        sums[i][v] = hn::MulAdd(hn::IfThenZeroElse(counted, hn::LoadU(d, a + i * a_row + p)),
                                hn::IfThenZeroElse(counted, hn::LoadU(d, b[v] + p)), sums[i][v]);
      }
    }
    hn::Vec<Quad> results[rows][1];
#pragma GCC unroll 4
    for (int64_t i = 0; i < rows; ++i) results[i][0] = totals(sums[i]);
    if (end - j >= vectors) {
      finish_tile(Quad(), results, to, row, j);
    } else {
      float held[rows * vectors + lanes] = {};
#pragma GCC unroll 4
      for (int64_t i = 0; i < rows; ++i) hn::StoreU(results[i][0], Quad(), held + i * vectors);
      finish_block(held, vectors, to, {row, j, rows, end - j});
    }
  }
}

template <int64_t most = dot_rows>
HWY_INLINE void dot_tiles_of(int64_t rows, const Factors& factors, const Destination& to, int64_t row,
                             int64_t begin, int64_t end) {
  if constexpr (most > 1) {
    if (rows < most) return dot_tiles_of<most - 1>(rows, factors, to, row, begin, end);
  }
  dot_tiles<most>(factors, to, row, begin, end);
}

}  // namespace
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
