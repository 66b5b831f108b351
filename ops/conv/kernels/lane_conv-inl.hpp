// The kernels of lane_conv.hpp. Compiled once per target, by lanes.cpp.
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

#include "ops/conv/kernels/lane_products-inl.hpp"
#include "ops/conv/kernels/winograd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::lane_conv {

constexpr int64_t longest_band = 256;  ///< Its winners are listed on the stack.
/// Each vector of a tile takes a vector register and an address register.
constexpr int64_t widest_tile = HWY_TARGET == HWY_EMU128 ? 1 : 9;

template <template <int> class Tile>
constexpr auto tiles_of = []<int... Index>(std::integer_sequence<int, Index...> /*widths*/) {
  return std::array{Tile<Index + 1>::run...};
}
(std::make_integer_sequence<int, widest_tile>());

/// Results [first, end), `Width` at a time.
template <int Width>
struct SumTiles {
  static void run(const LaneSums& given, int64_t first, int64_t end, const float* image, const float* factors,
                  float* out, Pacer& pacer) {
    const D d;
    const LaneSums job = given;
    for (; first < end; first += Width) {
      pacer.advance(std::ssize(job.terms) * 2 * Width);
      const float* parts[Width];
      V sums[Width];
      SPOOL_EACH(v, Width) {
        parts[v] = opaque(image + job.results.data()[first + v]);
        sums[v] = hn::Zero(d);
      }
      const float* next = factors;
      for (const int64_t term : job.terms) {
        const V factor = hn::LoadU(d, std::exchange(next, next + job.factor_stride));
        SPOOL_EACH(v, Width) sums[v] = hn::MulAdd(factor, hn::Load(d, parts[v] + term), sums[v]);
      }
      float* to = out + first * job.out_stride;
      SPOOL_EACH(v, Width) {
        hn::StoreU(job.adds ? hn::Add(sums[v], hn::LoadU(d, to)) : sums[v], d, to);
        to = opaque(to + job.out_stride);
      }
    }
  }
};

inline void sum_products(const LaneSums& job, const float* image, const float* factors, float* out,
                         Pacer& pacer) {
  const int64_t count = std::ssize(job.results), width = even_share(count, widest_tile), rest = count % width;
  tiles_of<SumTiles>[static_cast<size_t>(width - 1)](job, 0, count - rest, image, factors, out, pacer);
  if (rest != 0)
    tiles_of<SumTiles>[static_cast<size_t>(rest - 1)](job, count - rest, count, image, factors, out, pacer);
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

constexpr LaneKernels table{lanes,
                            to_lanes,
                            from_lanes,
                            gather,
                            scatter,
                            scatter_add,
                            sum_products,
                            multiply<false>,
                            multiply<true>,
                            winograd,
                            for_all_winners<AddToFilter>,
                            for_all_winners<AddToImage>};

}  // namespace spool::kernels::HWY_NAMESPACE::lane_conv
HWY_AFTER_NAMESPACE();

#endif
