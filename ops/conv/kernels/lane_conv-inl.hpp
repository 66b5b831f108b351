// The kernels of lane_conv.hpp. Compiled once per target, by windows.cpp.
#if defined(SPOOL_LANE_CONV_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_LANE_CONV_INL
#undef SPOOL_LANE_CONV_INL
#else
#define SPOOL_LANE_CONV_INL
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "ops/conv/kernels/columns-inl.hpp"
#include "ops/conv/kernels/lane_conv.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::lane_conv {

using D = hn::ScalableTag<float>;
constexpr int64_t lanes = lanes_of<D>;
constexpr int64_t longest_band = 256;  ///< Its winners are listed on the stack.
/// Each vector of a tile takes a vector register and an address register.
constexpr int64_t widest_tile = HWY_TARGET == HWY_EMU128 ? 1 : 9;

/// Each round deals the even lanes to the first half of the vectors, and the odd ones to the second.
HWY_INLINE void transpose(hn::Vec<D> (&square)[lanes]) {
  const D d;
#pragma GCC unroll 4
  for (int64_t round = 1; round < lanes; round *= 2) {
    hn::Vec<D> dealt[lanes];
    SPOOL_EACH(i, lanes / 2) {
      dealt[i] = hn::ConcatEven(d, square[2 * i + 1], square[2 * i]);
      dealt[i + lanes / 2] = hn::ConcatOdd(d, square[2 * i + 1], square[2 * i]);
    }
    SPOOL_EACH(i, lanes) square[i] = dealt[i];
  }
}

inline void to_lanes(const LaneImage& layout, int64_t planes, const float* from, float* to) {
  const D d;
  const int64_t pixels = layout.pixels;
  for (int64_t first = 0; first < pixels; first += lanes) {
    const int64_t count = std::min(lanes, pixels - first);
    const int32_t* slots = layout.slots + first;
    const float* row = from + first;
    hn::Vec<D> square[lanes];
    if (planes == lanes && count == lanes) {
      SPOOL_EACH(i, lanes) square[i] = hn::LoadU(d, std::exchange(row, opaque(row + pixels)));
    } else {
      SPOOL_EACH(i, lanes) square[i] = i < planes ? load_first(d, row + i * pixels, count) : hn::Zero(d);
    }
    transpose(square);
    SPOOL_EACH(i, lanes) if (i < count) hn::StoreU(square[i], d, to + slots[i]);
  }
}

inline void from_lanes(const LaneImage& layout, int64_t planes, const float* from, float* to) {
  const D d;
  const int64_t pixels = layout.pixels;
  const int64_t count = std::min(lanes, pixels);
  for (int64_t next = 0; next < pixels; next += lanes) {
    const int64_t first = std::min(next, pixels - count);
    const int32_t* slots = layout.slots + first;
    float* row = to + first;
    hn::Vec<D> square[lanes];
    if (count == lanes) {
      SPOOL_EACH(i, lanes) square[i] = hn::Load(d, from + slots[i]);
    } else {
      SPOOL_EACH(i, lanes) square[i] = hn::Load(d, from + slots[std::min<int64_t>(i, count - 1)]);
    }
    transpose(square);
    if (planes == lanes && count == lanes) {
      SPOOL_EACH(i, lanes) hn::StoreU(square[i], d, std::exchange(row, opaque(row + pixels)));
    } else {
      hn::Vec<D> rows[lanes];
      SPOOL_EACH(i, lanes) rows[i] = square[i];
      for (int64_t i = 0; i < planes; ++i) store_first(rows[i], d, row + i * pixels, count);
    }
  }
}

template <template <int> class Tile>
constexpr auto tiles_of = []<int... Index>(std::integer_sequence<int, Index...> /*widths*/) {
  return std::array{Tile<Index + 1>::run...};
}
(std::make_integer_sequence<int, widest_tile>());

template <int Width>
struct LaneProducts {
  static void run(const ConvTerm* results, std::span<const ConvTerm> terms, const float* image,
                  const float* factors, const float* start, float* out) {
    const D d;
    const float* parts[Width];
    hn::Vec<D> sums[Width];
    SPOOL_EACH(v, Width) {
      parts[v] = opaque(image + results[v].run);
      sums[v] = hn::LoadU(d, start != nullptr ? start : out + results[v].weight);
    }
    for (const ConvTerm& term : terms) {
      const auto factor = hn::LoadU(d, factors + term.weight);
      SPOOL_EACH(v, Width) sums[v] = hn::MulAdd(factor, hn::Load(d, parts[v] + term.run), sums[v]);
    }
    SPOOL_EACH(v, Width) hn::StoreU(sums[v], d, out + results[v].weight);
  }
};

inline void sum_products(std::span<const ConvTerm> results, std::span<const ConvTerm> terms,
                         const float* image, const float* factors, const float* start, float* out) {
  const auto width = static_cast<size_t>(even_share(std::ssize(results), widest_tile));
  for (size_t first = 0; first < results.size(); first += width) {
    tiles_of<LaneProducts>[std::min(width, results.size() - first) - 1](&results[first], terms, image,
                                                                        factors, start, out);
  }
}

/// The winners of a band whose gradient is not zero, as many are behind a rectifier.
struct Winners {
  HWY_INLINE Winners(const float* all_grads, const int32_t* all_places, int64_t total) {
    size_t kept = 0;
    if constexpr (has_free_masks) {
      const hn::RebindToSigned<D> di;
      for (int64_t i = 0; i < total; i += lanes) {
        const auto grad = FirstLanes(D(), total - i).load(all_grads + i);
        const auto place = FirstLanes(di, total - i).load(all_places + i);
        const auto counts = hn::Not(hn::Eq(grad, hn::Zero(D())));
        // Compressing straight to memory is slow on several processors.
        hn::StoreU(hn::Compress(place, hn::RebindMask(di, counts)), di, places + kept);
        hn::StoreU(hn::Compress(grad, counts), D(), grads + kept);
        kept += hn::CountTrue(D(), counts);
      }
    } else {
      for (int64_t i = 0; i < total; ++i) {
        const float grad = all_grads[i];
        grads[kept] = grad;
        places[kept] = all_places[i];
        kept += std::bit_cast<uint32_t>(grad) << 1U != 0 ? 1 : 0;
      }
    }
    count = static_cast<int64_t>(kept);
  }

  float grads[longest_band];
  int32_t places[longest_band];
  int64_t count;
};

template <int Width>
struct AddToFilter {
  HWY_FLATTEN static void run(const Winners& winners, const int32_t* corners, const int32_t* reach,
                              float* image, float* filter) {
    // A narrow tile takes winners in pairs, so as not to wait for its own sums.
    constexpr int sets = Width <= 4 ? 2 : 1;
    const D d;
    const float* parts[Width];
    hn::Vec<D> sums[sets][Width];
    SPOOL_EACH(v, Width) {
      parts[v] = opaque(image + reach[v]);
      sums[sets - 1][v] = hn::Zero(d);
      sums[0][v] = hn::Load(d, filter + v * lanes);
    }
    const auto add = [&](int64_t i, hn::Vec<D>* to) HWY_ATTR {
      const int64_t corner = corners[winners.places[i]];
      const auto grad = hn::Set(d, winners.grads[i]);
      SPOOL_EACH(v, Width) to[v] = hn::MulAdd(grad, hn::LoadU(d, parts[v] + corner), to[v]);
    };
    int64_t i = 0;
    for (; i + sets <= winners.count; i += sets) {
      add(i, sums[0]);
      if constexpr (sets == 2) add(i + 1, sums[1]);
    }
    if (sets == 2 && i < winners.count) add(i, sums[0]);
    SPOOL_EACH(v, Width) {
      hn::Store(sets == 2 ? hn::Add(sums[0][v], sums[sets - 1][v]) : sums[0][v], d, filter + v * lanes);
    }
  }
};

template <int Width>
struct AddToImage {
  static void run(const Winners& winners, const int32_t* corners, const int32_t* reach, float* image,
                  float* filter) {
    const D d;
    float* parts[Width];
    hn::Vec<D> weights[Width];
    SPOOL_EACH(v, Width) {
      parts[v] = opaque(image + reach[v]);
      weights[v] = hn::Load(d, filter + v * lanes);
    }
    const int64_t count = winners.count;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t corner = corners[winners.places[i]];
      const auto grad = hn::Set(d, winners.grads[i]);
      SPOOL_EACH(v, Width) {
        hn::Store(hn::MulAdd(grad, weights[v], hn::Load(d, parts[v] + corner)), d, parts[v] + corner);
      }
    }
  }
};

template <template <int> class Tile>
HWY_FLATTEN void for_all_winners(const PooledShape& shape, const float* grads, const int32_t* places,
                                 float* image, float* filters) {
  const int64_t width = even_share(shape.vectors, widest_tile);
  const int64_t band = std::min(shape.band, longest_band);
  for (int64_t first = 0; first < shape.winners; first += band) {
    for (int64_t f = 0; f < shape.filters; ++f) {
      const int64_t at = f * shape.winners + first;
      const Winners winners(grads + at, places + at, std::min(band, shape.winners - first));
      for (int64_t v = 0; v < shape.vectors; v += width) {
        tiles_of<Tile>[static_cast<size_t>(std::min(width, shape.vectors - v) - 1)](
            winners, shape.corners, shape.reach + v, image, filters + (f * shape.vectors + v) * lanes);
      }
    }
  }
}

constexpr LaneKernels table{
    lanes, to_lanes, from_lanes, sum_products, for_all_winners<AddToFilter>, for_all_winners<AddToImage>};

}  // namespace spool::kernels::HWY_NAMESPACE::lane_conv
HWY_AFTER_NAMESPACE();

#endif
