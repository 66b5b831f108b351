// The inner loops of the f32 product, which keep a tile of sums in registers. Compiled once per target.
#if defined(SPOOL_GEMM_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_GEMM_TILES_INL
#undef SPOOL_GEMM_TILES_INL
#else
#define SPOOL_GEMM_TILES_INL
#endif

#include <type_traits>
#include <utility>

#include "ops/matmul/kernels/gemm_lookahead.hpp"
#include "ops/matmul/kernels/gemm_moves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

constexpr bool portable = HWY_TARGET == HWY_EMU128;
constexpr bool has_32_registers = !portable && vector_registers == 32;

/// A tile leaves a register for each vector of B and one or two for A.
constexpr int64_t tile_rows = portable ? 2 : has_32_registers || lanes == 8 ? 6 : 4;
constexpr int64_t tile_vectors = has_32_registers ? 4 : 2;
constexpr int64_t panel_width = tile_vectors * lanes;
/// Few rows need more columns to have the eight separate sums that hide a multiply-add's latency.
constexpr int64_t widest_tile(int64_t rows) {
  return rows > 2 || portable ? tile_vectors : rows == 2 ? 4 : 8;
}

/// The operands of a row of tiles.
struct Factors {
  const float* a;
  MatrixStrides a_strides;
  const float* b;
  int64_t b_row;
  int64_t b_column;  ///< How far each column moves the start of a tile: 1, or the depth if B is in panels.
  int64_t depth;
  Lookahead* lookahead = nullptr;
};

/// Walks a tile's rows of A and columns of B along the depth.
template <int64_t rows, int64_t vectors>
class DepthCursor {
 public:
  HWY_INLINE DepthCursor(const Factors& factors, int64_t column)
      : b_(factors.b + column * factors.b_column),
        a_row_(factors.a_strides.row),
        a_column_(factors.a_strides.column),
        b_row_(factors.b_row) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; i += group) a_[i / group] = factors.a + i * a_row_;
  }

  template <class Columns>
  HWY_INLINE void add_outer_product(Vector (&sums)[rows][vectors], const Columns columns) {
    SPOOL_EACH_SUM sums[i][v] =
        hn::MulAdd(hn::Set(Floats(), a_[i / group][i % group * a_row_]), columns.load(b_, v), sums[i][v]);
    b_ += b_row_;
#pragma GCC unroll 8
    for (const float*& a : a_) a = opaque(a + a_column_);
  }

 private:
  /// Rows that share a pointer: an address can hold a stride once or twice.
  static constexpr int64_t group = 3;

  const float* a_[static_cast<size_t>(divide_up(rows, group))];
  const float* b_;
  int64_t a_row_;
  int64_t a_column_;
  int64_t b_row_;
};

/// A row of tiles, for the columns [begin, end) of the factors; `column` is where their first goes.
using TilesFn = void (*)(const Factors& factors, const Destination& to, int64_t row, int64_t column,
                         int64_t begin, int64_t end);

/// Sums of outer products. The last tile may lack less than a vector.
template <int64_t rows, int64_t vectors>
void outer_tiles(const Factors& factors, const Destination& to, int64_t row, int64_t column, int64_t begin,
                 int64_t end) {
  constexpr bool fetches = rows == tile_rows && vectors > 1;
  int64_t wait = factors.lookahead != nullptr ? 1 : Lookahead::never;
  for (int64_t j = begin; j < end; j += vectors * lanes) {
    const WholeVectors<vectors> columns{vectors == 1 ? 0 : std::min(end - j, vectors * lanes) - lanes};
    Vector sums[rows][vectors];
    SPOOL_EACH_SUM sums[i][v] = hn::Zero(Floats());
    DepthCursor<rows, vectors> cursor(factors, j);
#pragma GCC unroll 1
    for (int64_t left = factors.depth; left != 0; --left) {
      if (fetches && HWY_UNLIKELY(--wait == 0)) wait = factors.lookahead->fetch();
      cursor.add_outer_product(sums, columns);
    }
    finish_tile(columns, sums, to, row, column + j);
  }
}

/// In an unrolled loop, GCC would pick other forms of the instruction and shuffle the sums among its
/// registers.
HWY_INLINE void add_product_in_place(Vector& sum, Vector a, Vector b) {
#if SPOOL_GNU && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// Tiles of full size, with B in panels and a known step between A's columns. Almost no integer work is left,
/// which shows on a narrow core, and on one that another thread shares.
template <int64_t a_step>
void panel_tiles(const Factors& factors, const Destination& to, int64_t row, int64_t column, int64_t begin,
                 int64_t end) {
  constexpr int64_t rows = tile_rows, vectors = tile_vectors, unrolled = 4, group = a_step == 1 ? 2 : rows;
  const WholeVectors<vectors> columns;
  const int64_t a_row = a_step == 1 ? factors.a_strides.row : 1;
  int64_t wait = factors.lookahead != nullptr ? 0 : Lookahead::never;
  for (int64_t j = begin; j < end; j += panel_width) {
    Vector sums[rows][vectors];
    SPOOL_EACH_SUM sums[i][v] = hn::Zero(Floats());
    const float* a[rows / group];
#pragma GCC unroll 4
    for (int64_t i = 0; i < rows; i += group) a[i / group] = factors.a + i * a_row;
    const float* b = factors.b + j * factors.b_column;
    const float* const last = b + factors.depth * panel_width;
    const auto go = [&](auto count) SPOOL_INLINE_LAMBDA {
      constexpr int64_t steps = decltype(count)::value;
#pragma GCC unroll 4
      for (int64_t p = 0; p < steps; ++p) {
        Vector line[vectors];
        SPOOL_EACH_VECTOR line[v] = columns.load(b + p * panel_width, v);
#pragma GCC unroll 8
        for (int64_t i = 0; i < rows; ++i) {
          const Vector factor = hn::Set(Floats(), a[i / group][i % group * a_row + p * a_step]);
          SPOOL_EACH_VECTOR add_product_in_place(sums[i][v], factor, line[v]);
        }
      }
      b += steps * panel_width;
#pragma GCC unroll 4
      for (const float*& rest : a) rest = opaque(rest + steps * a_step);
    };
    const float* const stop = b + (factors.depth & -unrolled) * panel_width;
    while (b != stop) {
      if (HWY_UNLIKELY((wait -= unrolled) < 0)) wait += factors.lookahead->fetch();
      go(std::integral_constant<int64_t, unrolled>());
    }
#pragma GCC unroll 1
    while (b != last) go(std::integral_constant<int64_t, 1>());
    finish_tile(columns, sums, to, row, column + j);
  }
}

/// Less than a vector of columns. A target that cannot mask a load needs B in panels, which are padded.
template <int64_t rows>
void narrow_tile(const Factors& factors, const Destination& to, int64_t row, int64_t column, int64_t begin,
                 int64_t end) {
  const PartialVector columns{end - begin};
  Vector sums[rows][1];
#pragma GCC unroll 8
  for (int64_t i = 0; i < rows; ++i) sums[i][0] = hn::Zero(Floats());
  DepthCursor<rows, 1> cursor(factors, begin);
  for (int64_t left = factors.depth; left != 0; --left) {
    if constexpr (has_masked_access<Floats>) {
      cursor.add_outer_product(sums, columns);
    } else {
      cursor.add_outer_product(sums, WholeVectors<1>());
    }
  }
  finish_tile(columns, sums, to, row, column + begin);
}

template <int64_t rows, int64_t vectors>
constexpr TilesFn tiles_if_used() {
  if constexpr (vectors == 0) {
    return narrow_tile<rows>;
  } else if constexpr (vectors <= widest_tile(rows)) {
    return outer_tiles<rows, vectors>;
  } else {
    return nullptr;
  }
}
constexpr int64_t tile_widths = 9;
template <int64_t... index>
HWY_INLINE TilesFn look_up_tiles(int64_t wanted, std::integer_sequence<int64_t, index...> /*all*/) {
  static constexpr TilesFn table[] = {tiles_if_used<index / tile_widths + 1, index % tile_widths>()...};
  return table[wanted];
}
/// The fastest function for tiles of this size on these factors.
HWY_INLINE TilesFn tiles_for(const Factors& factors, int64_t rows, int64_t columns) {
  if (rows == tile_rows && columns == panel_width) {
    const MatrixStrides a = factors.a_strides;
    if constexpr (!portable) {
      if (factors.b_row == panel_width && a.column == 1) return panel_tiles<1>;
      if (factors.b_row == panel_width && a.column == tile_rows && a.row == 1) return panel_tiles<tile_rows>;
    }
  }
  const int64_t vectors = columns < lanes ? 0 : divide_up(columns, lanes);
  return look_up_tiles((rows - 1) * tile_widths + vectors,
                       std::make_integer_sequence<int64_t, tile_rows * tile_widths>());
}

/// A dot tile is four columns wide, and each of its sums is a vector along the depth.
constexpr int64_t dot_rows = portable ? 1 : has_32_registers ? 4 : lanes == 8 ? 3 : 2;
using Quad = hn::FixedTag<float, 4>;

template <class D>
HWY_INLINE hn::Vec<D> widen_quad(D d, hn::Vec<Quad> quad) {
  if constexpr (lanes_of<D> == 4) {
    return quad;
  } else {
    return hn::ZeroExtendVector(d, widen_quad(hn::Half<D>(), quad));
  }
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
    for (int64_t i = 0; i < rows; ++i)
      results[i][0] = four_totals(d, sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
    if (end - j >= vectors) {
      finish_tile(WholeVectors<1, Quad>(), results, to, row, j);
    } else {
      Vector widened[rows][1];
#pragma GCC unroll 4
      for (int64_t i = 0; i < rows; ++i) widened[i][0] = widen_quad(d, results[i][0]);
      finish_tile(PartialVector{end - j}, widened, to, row, j);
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
