// The kernels of pooled_conv.hpp. Compiled once per target, by windows.cpp.
#if defined(SPOOL_POOLED_CONV_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_POOLED_CONV_INL
#undef SPOOL_POOLED_CONV_INL
#else
#define SPOOL_POOLED_CONV_INL
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "ops/src/kernels/pooled_conv.hpp"
#include "ops/src/kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::pooled_conv {

using D = hn::ScalableTag<float>;
constexpr int64_t lanes = lanes_of<D>;
constexpr int64_t longest_band = 256;
/// Each vector of a tile takes a vector register and an address register.
constexpr int64_t widest_tile = HWY_TARGET == HWY_EMU128 ? 1 : 9;

inline void transpose(int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
                      int64_t to_stride) {
  const hn::FixedTag<float, 4> d;
  if (rows == 1 && to_stride == 1) {
    std::copy_n(from, columns, to);
  } else if (rows < 4 || columns < 4) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) to[i * to_stride + row] = from[row * from_stride + i];
    }
  } else {
    for (int64_t next_row = 0; next_row < rows; next_row += 4) {
      const int64_t row = std::min(next_row, rows - 4);
      for (int64_t next = 0; next < columns; next += 4) {
        const float* in = from + row * from_stride + std::min(next, columns - 4);
        float* out = to + std::min(next, columns - 4) * to_stride + row;
        const auto a = hn::LoadU(d, in);
        const auto b = hn::LoadU(d, in + from_stride);
        const auto c = hn::LoadU(d, in + 2 * from_stride);
        const auto e = hn::LoadU(d, in + 3 * from_stride);
        const auto low_even = hn::InterleaveLower(d, a, c);
        const auto low_odd = hn::InterleaveLower(d, b, e);
        const auto high_even = hn::InterleaveUpper(d, a, c);
        const auto high_odd = hn::InterleaveUpper(d, b, e);
        hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, out);
        hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, out + to_stride);
        hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, out + 2 * to_stride);
        hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, out + 3 * to_stride);
      }
    }
  }
}

/// The winners of a band whose gradient is not zero, as many are behind a rectifier.
struct Winners {
  HWY_INLINE Winners(const float* all_grads, const int32_t* all_places, int64_t total) {
    const hn::RebindToSigned<D> di;
    size_t kept = 0;
    const auto keep = [&](hn::Vec<D> grad, hn::Vec<decltype(di)> place) HWY_ATTR {
      const auto counts = hn::Not(hn::Eq(grad, hn::Zero(D())));
      hn::CompressStore(place, hn::RebindMask(di, counts), di, places + kept);
      kept += hn::CompressStore(grad, counts, D(), grads + kept);
    };
    int64_t i = 0;
    for (; i + lanes <= total; i += lanes) keep(hn::LoadU(D(), all_grads + i), hn::LoadU(di, all_places + i));
    if (i < total) keep(load_first(D(), all_grads + i, total - i), load_first(di, all_places + i, total - i));
    count = static_cast<int64_t>(kept);
  }

  float grads[longest_band];
  int32_t places[longest_band];
  int64_t count;
};

template <int Width>
struct AddToFilter {
  static void run(const Winners& winners, const int32_t* corners, const int32_t* reach, float* image,
                  float* filter) {
    // A narrow tile takes winners in pairs, so as not to wait for its own sums.
    constexpr int sets = Width <= 4 ? 2 : 1;
    const D d;
    const float* parts[Width];
    hn::Vec<D> sums[sets][Width];
#pragma GCC unroll 16
    for (int v = 0; v < Width; ++v) {
      parts[v] = image + reach[v];
      sums[sets - 1][v] = hn::Zero(d);
      sums[0][v] = hn::Load(d, filter + v * lanes);
    }
    const auto add = [&](int64_t i, hn::Vec<D>* to) HWY_ATTR {
      const int64_t corner = corners[winners.places[i]];
      const auto grad = hn::Set(d, winners.grads[i]);
#pragma GCC unroll 16
      for (int v = 0; v < Width; ++v) to[v] = hn::MulAdd(grad, hn::LoadU(d, parts[v] + corner), to[v]);
    };
    int64_t i = 0;
    for (; i + sets <= winners.count; i += sets) {
      add(i, sums[0]);
      if constexpr (sets == 2) add(i + 1, sums[1]);
    }
    if (sets == 2 && i < winners.count) add(i, sums[0]);
#pragma GCC unroll 16
    for (int v = 0; v < Width; ++v) {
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
#pragma GCC unroll 16
    for (int v = 0; v < Width; ++v) {
      parts[v] = image + reach[v];
      weights[v] = hn::Load(d, filter + v * lanes);
    }
    const int64_t count = winners.count;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t corner = corners[winners.places[i]];
      const auto grad = hn::Set(d, winners.grads[i]);
#pragma GCC unroll 16
      for (int v = 0; v < Width; ++v) {
        hn::Store(hn::MulAdd(grad, weights[v], hn::Load(d, parts[v] + corner)), d, parts[v] + corner);
      }
    }
  }
};

template <template <int> class Tile, int... Index>
constexpr auto tiles_up_to(std::integer_sequence<int, Index...> /*widths*/) {
  return std::array{Tile<Index + 1>::run...};
}

template <template <int> class Tile>
void for_all_winners(const PooledShape& shape, const float* grads, const int32_t* places, float* image,
                     float* filters) {
  static constexpr auto tiles = tiles_up_to<Tile>(std::make_integer_sequence<int, widest_tile>());
  const int64_t passes = (shape.vectors + widest_tile - 1) / widest_tile;
  const int64_t width = (shape.vectors + passes - 1) / passes;
  const int64_t band = std::min(shape.band, longest_band);
  for (int64_t first = 0; first < shape.winners; first += band) {
    for (int64_t f = 0; f < shape.filters; ++f) {
      const int64_t at = f * shape.winners + first;
      const Winners winners(grads + at, places + at, std::min(band, shape.winners - first));
      for (int64_t v = 0; v < shape.vectors; v += width) {
        tiles[static_cast<size_t>(std::min(width, shape.vectors - v) - 1)](
            winners, shape.corners, shape.reach + v, image, filters + (f * shape.vectors + v) * lanes);
      }
    }
  }
}

constexpr PooledKernels table{lanes, transpose, for_all_winners<AddToFilter>, for_all_winners<AddToImage>};

}  // namespace spool::kernels::HWY_NAMESPACE::pooled_conv
HWY_AFTER_NAMESPACE();

#endif
