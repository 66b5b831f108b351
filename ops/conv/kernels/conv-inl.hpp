// The kernels of conv.hpp. Compiled once per target, by windows.cpp.
#if defined(SPOOL_CONV_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_CONV_INL
#undef SPOOL_CONV_INL
#else
#define SPOOL_CONV_INL
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "ops/conv/kernels/boxes-inl.hpp"
#include "ops/conv/kernels/columns-inl.hpp"
#include "ops/internal/kernels/conv.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::conv {

/// A tile's sums, its vectors of one operand, and one of the other, fill the registers.
template <class T>
constexpr int tile_filters = is_tuned<T> ? vector_registers / 4 : 2;
template <class T>
constexpr int tile_width = is_tuned<T> ? 3 : 2;
/// So few filters leave room for tiles of twice the width.
template <class T>
constexpr int wide_filters = is_tuned<T> ? (vector_registers - 7) / 6 : 0;
/// For the weight's gradient, with four terms.
template <class T>
constexpr int dot_filters = is_tuned<T> ? (vector_registers - 1) / 5 : 2;

/// Cuts `total` into the fewest pieces of at most `most`, as even as can be, the larger ones first.
class EvenPieces {
 public:
  HWY_INLINE EvenPieces(int64_t total, int64_t most) {
    const int64_t pieces = std::max<int64_t>(divide_up(total, most), 1);
    small_ = total / pieces;
    end_of_large_ = total % pieces * (small_ + 1);
  }
  HWY_INLINE int64_t size_at(int64_t first) const { return small_ + (first < end_of_large_ ? 1 : 0); }

 private:
  int64_t small_, end_of_large_;
};

/// Tile<T, 1, Width>::run to Tile<T, Filters, Width>::run.
template <template <class, int, int> class Tile, class T, int Filters, int Width>
constexpr auto tiles_of_width = []<int... Index>(std::integer_sequence<int, Index...> /*filters*/) {
  return std::array{Tile<T, Index + 1, Width>::run...};
}
(std::make_integer_sequence<int, Filters>());

/// Tiles of `Filters` by `Width` vectors from pixel `begin` to `end`. One that would pass the block's last
/// pixel moves back, and computes a few values again.
template <class T, int Filters, int Width>
struct ApplyTiles {
  static void run(const ConvBlock& block, const T* packed, const T* weight, const ConvStart<T>& start,
                  T* planes, int64_t begin, int64_t end) {
    using D = hn::ScalableTag<T>;
    const D d;
    const ConvTerm* const terms_end = block.terms + block.term_count;
    const T* filters[Filters];
    SPOOL_EACH(f, Filters) filters[f] = opaque(weight + f * block.filter_stride);

    for (; begin < end; begin += Width * lanes_of<D>) {
      const int64_t pixel = std::min(begin, block.pixels - Width * lanes_of<D>);
      hn::Vec<D> sums[Filters][Width];
      if (start.planes != nullptr) {
        const T* row = start.planes + pixel;
        SPOOL_EACH(f, Filters) {
          SPOOL_EACH(v, Width) sums[f][v] = hn::LoadU(d, row + v * lanes_of<D>);
          row = opaque(row + start.plane_stride);
        }
      } else {
        static constexpr T zeros[Filters] = {};
        const T* bias = start.bias != nullptr ? start.bias : zeros;
        SPOOL_EACH(f, Filters) SPOOL_EACH(v, Width) sums[f][v] = hn::Set(d, bias[f]);
      }
      const T* const runs = opaque(packed + pixel);
      for (const ConvTerm* term = block.terms; term != terms_end; ++term) {
        const T* run = opaque(runs + term->run);
        hn::Vec<D> values[Width];
        SPOOL_EACH(v, Width) values[v] = hn::LoadU(d, run + v * lanes_of<D>);
        SPOOL_EACH(f, Filters) {
          const auto factor = hn::Set(d, filters[f][term->weight]);
          SPOOL_EACH(v, Width) sums[f][v] = hn::MulAdd(factor, values[v], sums[f][v]);
        }
      }
      const int64_t stride = block.plane_stride;
      T* row = planes + pixel;
      SPOOL_EACH(f, Filters) {
        SPOOL_EACH(v, Width) hn::StoreU(sums[f][v], d, row + v * lanes_of<D>);
        row = opaque(row + stride);
      }
    }
  }
};

template <class T>
HWY_INLINE auto apply_tile(int64_t filters, int64_t width) {
  const auto at = static_cast<size_t>(filters - 1);
  if constexpr (is_tuned<T>) {
    if (width == 3) return tiles_of_width<ApplyTiles, T, tile_filters<T>, 3>[at];
    if (width == 6) return tiles_of_width<ApplyTiles, T, wide_filters<T>, 6>[at];
  }
  return width == 2 ? tiles_of_width<ApplyTiles, T, tile_filters<T>, 2>[at]
                    : tiles_of_width<ApplyTiles, T, tile_filters<T>, 1>[at];
}

/// The width of the next tile, when `left` vectors remain. Four go as two pairs, since a tile of one waits
/// for its own sums.
template <class T>
HWY_INLINE int64_t next_width(int64_t left, int64_t filters) {
  if (filters <= wide_filters<T> && left >= 6 && left != 7) return 6;
  return left == 4 ? 2 : std::min<int64_t>(left, tile_width<T>);
}

/// `block` without the terms at either end that see only padding in `pixels`.
HWY_INLINE ConvBlock live_part(ConvBlock block, const LiveTerms& live, int64_t terms_per_set,
                               PixelRange pixels) {
  const auto is_dead = [&](int64_t set) {
    return live.ranges[set].end <= pixels.begin || live.ranges[set].begin >= pixels.end;
  };
  int64_t first = 0;
  int64_t end = live.count;
  while (first < end && is_dead(first)) ++first;
  while (first < end && is_dead(end - 1)) --end;
  block.terms += first * terms_per_set;
  block.term_count = (end - first) * terms_per_set;
  return block;
}

template <class T>
void apply_filters(const ConvBlock& block, const LiveTerms& live, const T* packed, const T* weight,
                   const ConvStart<T>& start, T* planes) {
  constexpr int64_t lanes = lanes_of<hn::ScalableTag<T>>;
  // All filters pass over a stretch of pixels while its runs are in the first-level cache.
  constexpr int64_t cached_vectors = l1_share / (lanes * sizeof(T));
  const int64_t stretch = cached_vectors / std::max<int64_t>(block.term_count, 1);
  const int64_t terms_per_set = block.term_count / std::max<int64_t>(live.count, 1);
  const int64_t vectors = divide_up(block.pixels, lanes);
  const EvenPieces tiles(block.filters, tile_filters<T>);
  for (int64_t done = 0; done < vectors;) {
    const int64_t left = vectors - done;
    const int64_t width = next_width<T>(std::min(left, block.pixels / lanes), block.filters);
    // The last tiles are chosen one by one.
    const int64_t end = done + std::max<int64_t>(std::min(stretch, left - 2) / width, 1) * width;
    const int64_t first_pixel = std::min(done * lanes, block.pixels - width * lanes);
    const ConvBlock part = live_part(block, live, terms_per_set, {first_pixel, end * lanes});
    for (int64_t f = 0; f < block.filters;) {
      const int64_t filters = tiles.size_at(f);
      const ConvStart<T> from{start.planes != nullptr ? start.planes + f * start.plane_stride : nullptr,
                              start.plane_stride, start.bias != nullptr ? start.bias + f : nullptr};
      apply_tile<T>(filters, width)(part, packed, weight + f * block.filter_stride, from,
                                    planes + f * block.plane_stride, done * lanes, end * lanes);
      f += filters;
    }
    done = end;
  }
}

/// to[v] += the sum of the lanes of sums[v], for the first `count`.
template <class D, int Width, class T>
HWY_INLINE void add_lane_sums(D d, const hn::Vec<D> (&sums)[Width], int64_t count, T* to) {
  if constexpr (is_tuned<T>) {
    const hn::FixedTag<T, 4> quad;
    const auto totals = four_totals(d, sums[0], sums[1], sums[2], sums[Width - 1]);
    if constexpr (Width == 4) {
      hn::StoreU(hn::Add(hn::LoadU(quad, to), totals), quad, to);
    } else {
      T each[4];
      hn::StoreU(totals, quad, each);
      SPOOL_EACH(v, Width) if (v < count) to[v] += each[v];
    }
  } else {
    SPOOL_EACH(v, Width) if (v < count) to[v] += hn::GetLane(hn::SumOfLanes(d, sums[v]));
  }
}

/// The dot products of `Filters` planes with the runs of terms [begin, end), `Width` at a time. Only a width
/// of three may leave a rest.
template <class T, int Filters, int Width>
struct DotTiles {
  static void run(const ConvBlock& block, const T* packed, const T* planes, T* weight, int64_t begin,
                  int64_t end) {
    using D = hn::ScalableTag<T>;
    const D d;
    const int64_t whole = block.pixels / lanes_of<D> * lanes_of<D>;
    const auto in_tail = hn::FirstN(d, static_cast<size_t>(block.pixels - whole));
    // Pixels count up to 0 from behind these pointers.
    const T* rows[Filters];
    SPOOL_EACH(f, Filters) rows[f] = opaque(planes + f * block.plane_stride + whole);

    for (; begin < end; begin += Width) {
      const T* runs[Width];
      SPOOL_EACH(v, Width) {
        runs[v] =
            opaque(packed + whole + block.terms[Width == 4 ? begin + v : std::min(begin + v, end - 1)].run);
      }
      // The partial vector goes first, where it starts the sums.
      hn::Vec<D> sums[Filters][Width];
      hn::Vec<D> factors[Filters];
      SPOOL_EACH(f, Filters) factors[f] = load_first(d, rows[f], block.pixels - whole);
      SPOOL_EACH(v, Width) {
        const auto values = hn::IfThenElseZero(in_tail, hn::LoadU(d, runs[v]));
        SPOOL_EACH(f, Filters) sums[f][v] = hn::Mul(factors[f], values);
      }
      for (int64_t pixel = -whole; pixel != 0; pixel += lanes_of<D>) {
        SPOOL_EACH(f, Filters) factors[f] = hn::LoadU(d, rows[f] + pixel);
        SPOOL_EACH(v, Width) {
          const auto values = hn::LoadU(d, runs[v] + pixel);
          SPOOL_EACH(f, Filters) sums[f][v] = hn::MulAdd(factors[f], values, sums[f][v]);
        }
      }
      const int64_t stride = block.filter_stride;
      T* to = weight + begin;
      SPOOL_EACH(f, Filters) {
        add_lane_sums(d, sums[f], end - begin, to);
        to = opaque(to + stride);
      }
    }
  }
};

template <class T>
void add_to_filters(const ConvBlock& block, const T* packed, const T* planes, T* weight) {
  // Tiles of three take up what fours would leave over.
  const int64_t fours =
      std::max<int64_t>(block.term_count / 4 - (block.term_count % 4 == 0 ? 0 : 3 - block.term_count % 4), 0);
  const int64_t split = is_tuned<T> ? 4 * fours : 0;
  const EvenPieces tiles(block.filters, dot_filters<T>);
  for (int64_t f = 0; f < block.filters; f += tiles.size_at(f)) {
    const auto at = static_cast<size_t>(tiles.size_at(f) - 1);
    const T* rows = planes + f * block.plane_stride;
    T* sums = weight + f * block.filter_stride;
    if constexpr (is_tuned<T>)
      tiles_of_width<DotTiles, T, dot_filters<T>, 4>[at](block, packed, rows, sums, 0, split);
    tiles_of_width<DotTiles, T, dot_filters<T>, 3>[at](block, packed, rows, sums, split, block.term_count);
  }
}

template <class T>
void fill(T* to, T value, int64_t count) {
  map_lanes(to, count, [value]() HWY_ATTR { return hn::Set(hn::ScalableTag<T>(), value); });
}

template <class T>
constexpr ConvKernels<T> table{lanes_of<hn::ScalableTag<T>>, copy_box<T>, apply_filters<T>, add_to_filters<T>,
                               fill<T>};

}  // namespace spool::kernels::HWY_NAMESPACE::conv
HWY_AFTER_NAMESPACE();

#endif
