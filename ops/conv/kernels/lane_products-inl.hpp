// The kernels of a LaneProduct. Compiled once per target, by lanes.cpp.
#if defined(SPOOL_LANE_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_LANE_PRODUCTS_INL
#undef SPOOL_LANE_PRODUCTS_INL
#else
#define SPOOL_LANE_PRODUCTS_INL
#endif

#include <algorithm>
#include <array>

#include "ops/conv/kernels/lane_moves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::lane_conv {

/// A tile's sums, its vectors of `b` and a scalar of `a` fill the registers.
constexpr int64_t product_rows =
    HWY_TARGET == HWY_EMU128 ? 1 : std::min<int64_t>(vector_registers / 4, lanes);
constexpr int64_t product_vectors = 3;

/// The rows from `first` on: as many as fill tiles of `Rows`, then the others in smaller tiles.
template <bool RowsAreLanes, int64_t Rows, int64_t Vectors>
HWY_NOINLINE void multiply_rows(const LaneProduct& given, int64_t first, const float* a, const float* b,
                                float* c, Pacer& pacer) {
  const D d;
  const LaneProduct p = given;  // a copy that no store can alias
  const int64_t end = p.rows - (p.rows - first) % Rows;
  for (int64_t point = 0; point < p.points && first < end; ++point) {
    for (int64_t row = first; row < end; row += Rows) {
      pacer.advance(Rows * Vectors * std::ssize(p.depth));
      const float* scalars = opaque(a + point * p.a.point +
                                    (RowsAreLanes ? row / lanes * p.a.vector + row % lanes : row * lanes));
      const float* factors[Vectors];
      SPOOL_EACH(v, Vectors) factors[v] = opaque(b + point * p.b.point + v * p.b.vector);
      V sums[Rows][Vectors];
      SPOOL_EACH(r, Rows) SPOOL_EACH(v, Vectors) sums[r][v] = hn::Zero(d);
      int64_t at = 0;
#pragma GCC unroll 2
      for (const int32_t offset : p.depth) {
        const float* column = opaque(scalars + offset);
        V line[Vectors];
        SPOOL_EACH(v, Vectors) line[v] = hn::Load(d, factors[v] + at);
        SPOOL_EACH(r, Rows) {
          const V scalar = hn::Set(d, column[RowsAreLanes ? r : r * lanes]);
          SPOOL_EACH(v, Vectors) sums[r][v] = hn::MulAdd(scalar, line[v], sums[r][v]);
        }
        at += lanes;
      }
      SPOOL_EACH(v, Vectors) {
        float* to = opaque(c + point * p.c.point + v * p.c.vector + row * lanes);
        if (p.adds) SPOOL_EACH(r, Rows) sums[r][v] = hn::Add(sums[r][v], hn::Load(d, to + r * lanes));
        SPOOL_EACH(r, Rows) hn::Store(sums[r][v], d, to + r * lanes);
      }
    }
  }
  if constexpr (Rows > 1) {
    if (end < p.rows) multiply_rows<RowsAreLanes, Rows / 2, Vectors>(given, end, a, b, c, pacer);
  }
}

template <bool RowsAreLanes>
void multiply(const LaneProduct& p, const float* a, const float* b, float* c, Pacer& pacer) {
  constexpr std::array panels{multiply_rows<RowsAreLanes, product_rows, 1>,
                              multiply_rows<RowsAreLanes, product_rows, 2>,
                              multiply_rows<RowsAreLanes, product_rows, product_vectors>};
  for (int64_t done = 0; done < p.vectors;) {
    // Four go as two pairs, since a tile of one waits for its loads.
    const int64_t width = p.vectors - done == 4 ? 2 : std::min(p.vectors - done, product_vectors);
    panels[static_cast<size_t>(width - 1)](p, 0, a, b + done * p.b.vector, c + done * p.c.vector, pacer);
    done += width;
  }
}

}  // namespace spool::kernels::HWY_NAMESPACE::lane_conv
HWY_AFTER_NAMESPACE();

#endif
