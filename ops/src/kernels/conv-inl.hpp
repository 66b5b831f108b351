// The kernels of conv.hpp. Compiled once per target, by windows.cpp.
#if defined(SPOOL_CONV_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_CONV_INL
#undef SPOOL_CONV_INL
#else
#define SPOOL_CONV_INL
#endif

#include <algorithm>

#include "ops/src/kernels/columns-inl.hpp"
#include "ops/src/kernels/conv.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::conv {

/// With four filters, twelve sums, three runs and one weight fill sixteen registers.
template <class T>
constexpr int tile_width = is_tuned<T> ? 3 : 2;
/// A lone filter needs more runs to hide the latency of its sums.
constexpr int lone_width = 6;

template <int Step, class D, class T>
HWY_INLINE void copy_vectors(D d, const Box box, const T* from, T* to) {
  const int64_t last = box.columns - lanes_of<D>;
  for (int64_t plane = 0; plane < box.planes; ++plane) {
    const T* in = from + plane * box.from.plane;
    T* out = to + plane * box.to.plane;
    for (int64_t row = 0; row < box.rows; ++row, in += box.from.row, out += box.to.row) {
      hn::StoreU(load_every<Step>(d, in), d, out);
      for (int64_t i = lanes_of<D>; i < last; i += lanes_of<D>) {
        hn::StoreU(load_every<Step>(d, in + i * Step), d, out + i);
      }
      hn::StoreU(load_every<Step>(d, in + last * Step), d, out + last);
    }
  }
}

template <class T>
void copy_box(const Box& given, const T* from, T* to) {
  Box box = given;
  if (box.from.row == box.columns * box.from.column && box.to.row == box.columns * box.to.column) {
    box.columns *= box.rows;
    box.rows = 1;
  }
  const auto in_vectors = [&](auto d) HWY_ATTR {
    box.from.column == 1 ? copy_vectors<1>(d, box, from, to) : copy_vectors<2>(d, box, from, to);
  };
  if (box.to.column == 1 && box.from.column <= 2 &&
      with_fitting_vector(hn::ScalableTag<T>(), box.columns, in_vectors)) {
    return;
  }
  for (int64_t plane = 0; plane < box.planes; ++plane) {
    for (int64_t row = 0; row < box.rows; ++row) {
      const T* in = from + plane * box.from.plane + row * box.from.row;
      T* out = to + plane * box.to.plane + row * box.to.row;
#pragma GCC unroll 4
      for (int64_t i = 0; i < box.columns; ++i) out[i * box.to.column] = in[i * box.from.column];
    }
  }
}

/// The width of the next tile, when `left` runs or vectors remain. Four go as two pairs, since a tile of one
/// waits for its own sums.
template <class T>
HWY_INLINE int64_t next_width(int64_t left, int64_t filters) {
  if (is_tuned<T> && filters == 1 && left >= lone_width) return lone_width;
  return left == 4 ? 2 : std::min<int64_t>(left, tile_width<T>);
}

/// Tiles of three take up what fours would leave over.
template <class T>
HWY_INLINE int64_t next_filters(int64_t left) {
  if constexpr (is_tuned<T>) return left % 4 == 0 ? 4 : std::min<int64_t>(left, 3);
  return left >= 4 ? 4 : 1;
}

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
#pragma GCC unroll 8
    for (int f = 0; f < Filters; ++f) filters[f] = weight + f * block.filter_stride;

    for (; begin < end; begin += Width * lanes_of<D>) {
      const int64_t pixel = std::min(begin, block.pixels - Width * lanes_of<D>);
      hn::Vec<D> sums[Filters][Width];
#pragma GCC unroll 8
      for (int f = 0; f < Filters; ++f) {
        const auto bias = start.bias != nullptr ? hn::Set(d, start.bias[f]) : hn::Zero(d);
#pragma GCC unroll 8
        for (int v = 0; v < Width; ++v) {
          sums[f][v] = start.planes != nullptr
                           ? hn::LoadU(d, start.planes + f * start.plane_stride + pixel + v * lanes_of<D>)
                           : bias;
        }
      }
      for (const ConvTerm* term = block.terms; term != terms_end; ++term) {
        hn::Vec<D> values[Width];
#pragma GCC unroll 8
        for (int v = 0; v < Width; ++v)
          values[v] = hn::LoadU(d, packed + pixel + term->run + v * lanes_of<D>);
#pragma GCC unroll 8
        for (int f = 0; f < Filters; ++f) {
          const auto factor = hn::Set(d, filters[f][term->weight]);
#pragma GCC unroll 8
          for (int v = 0; v < Width; ++v) sums[f][v] = hn::MulAdd(factor, values[v], sums[f][v]);
        }
      }
      const int64_t stride = block.plane_stride;
#pragma GCC unroll 8
      for (int f = 0; f < Filters; ++f) {
#pragma GCC unroll 8
        for (int v = 0; v < Width; ++v)
          hn::StoreU(sums[f][v], d, planes + f * stride + pixel + v * lanes_of<D>);
      }
    }
  }
};

/// The dot products of `Filters` planes with the runs of `Width` terms.
template <class T, int Filters, int Width>
struct DotTile {
  static void run(const ConvBlock& block, const T* packed, const T* planes, const ConvTerm* terms,
                  T* weight) {
    using D = hn::ScalableTag<T>;
    const D d;
    const T* runs[Width];
    hn::Vec<D> sums[Filters][Width];
#pragma GCC unroll 8
    for (int v = 0; v < Width; ++v) runs[v] = packed + terms[v].run;

    // The partial vector goes first, where it starts the sums and so needs no further registers.
    const int64_t whole = block.pixels / lanes_of<D> * lanes_of<D>;
    const auto in_tail = hn::FirstN(d, static_cast<size_t>(block.pixels - whole));
#pragma GCC unroll 8
    for (int f = 0; f < Filters; ++f) {
      const auto factor = load_first(d, planes + f * block.plane_stride + whole, block.pixels - whole);
#pragma GCC unroll 8
      for (int v = 0; v < Width; ++v) {
        sums[f][v] = hn::IfThenElseZero(in_tail, hn::Mul(factor, hn::LoadU(d, runs[v] + whole)));
      }
    }
    for (int64_t pixel = 0; pixel < whole; pixel += lanes_of<D>) {
      hn::Vec<D> values[Width];
#pragma GCC unroll 8
      for (int v = 0; v < Width; ++v) values[v] = hn::LoadU(d, runs[v] + pixel);
#pragma GCC unroll 8
      for (int f = 0; f < Filters; ++f) {
        const auto factor = hn::LoadU(d, planes + f * block.plane_stride + pixel);
#pragma GCC unroll 8
        for (int v = 0; v < Width; ++v) sums[f][v] = hn::MulAdd(factor, values[v], sums[f][v]);
      }
    }
#pragma GCC unroll 8
    for (int f = 0; f < Filters; ++f) {
#pragma GCC unroll 8
      for (int v = 0; v < Width; ++v) {
        weight[f * block.filter_stride + terms[v].weight] += hn::GetLane(hn::SumOfLanes(d, sums[f][v]));
      }
    }
  }
};

template <template <class, int, int> class Tile, class T>
HWY_INLINE auto tile_of(int64_t filters, int64_t width) {
  using Run = decltype(&Tile<T, 1, 1>::run);
  if constexpr (is_tuned<T>) {
    static constexpr Run tiles[4][3] = {{Tile<T, 1, 1>::run, Tile<T, 1, 2>::run, Tile<T, 1, 3>::run},
                                        {Tile<T, 2, 1>::run, Tile<T, 2, 2>::run, Tile<T, 2, 3>::run},
                                        {Tile<T, 3, 1>::run, Tile<T, 3, 2>::run, Tile<T, 3, 3>::run},
                                        {Tile<T, 4, 1>::run, Tile<T, 4, 2>::run, Tile<T, 4, 3>::run}};
    return width == lone_width ? Tile<T, 1, lone_width>::run : tiles[filters - 1][width - 1];
  } else {
    static constexpr Run tiles[2][2] = {{Tile<T, 1, 1>::run, Tile<T, 1, 2>::run},
                                        {Tile<T, 4, 1>::run, Tile<T, 4, 2>::run}};
    return tiles[filters / 4][width - 1];
  }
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
  constexpr int64_t cached_vectors = 16384 / (lanes * sizeof(T));
  const int64_t stretch = cached_vectors / std::max<int64_t>(block.term_count, 1);
  const int64_t terms_per_set = block.term_count / std::max<int64_t>(live.count, 1);
  const int64_t vectors = (block.pixels + lanes - 1) / lanes;
  for (int64_t done = 0; done < vectors;) {
    const int64_t left = vectors - done;
    const int64_t width = next_width<T>(std::min(left, block.pixels / lanes), block.filters);
    // The last tiles are chosen one by one.
    const int64_t end = done + std::max<int64_t>(std::min(stretch, left - 2) / width, 1) * width;
    const int64_t first_pixel = std::min(done * lanes, block.pixels - width * lanes);
    const ConvBlock part = live_part(block, live, terms_per_set, {first_pixel, end * lanes});
    for (int64_t f = 0; f < block.filters;) {
      const int64_t filters = next_filters<T>(block.filters - f);
      const ConvStart<T> from{start.planes != nullptr ? start.planes + f * start.plane_stride : nullptr,
                              start.plane_stride, start.bias != nullptr ? start.bias + f : nullptr};
      tile_of<ApplyTiles, T>(filters, width)(part, packed, weight + f * block.filter_stride, from,
                                             planes + f * block.plane_stride, done * lanes, end * lanes);
      f += filters;
    }
    done = end;
  }
}

/// `Rows` rows of one filter's result.
template <int Rows, class T>
HWY_INLINE void slide_rows(const ConvBlock& block, const ConvRows shape, const T* packed, const T* weight,
                           T bias, T* plane) {
  using D = hn::ScalableTag<T>;
  const D d;
  const ConvTerm* const terms_end = block.terms + block.term_count;
  for (int64_t next = 0; next < shape.columns; next += lanes_of<D>) {
    const int64_t column = std::max<int64_t>(std::min(next, shape.columns - lanes_of<D>), 0);
    hn::Vec<D> sums[Rows];
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) sums[r] = hn::Set(d, bias);
    for (const ConvTerm* term = block.terms; term != terms_end;) {
      int64_t run = term->run;
      hn::Vec<D> values[Rows];
#pragma GCC unroll 8
      for (int r = 1; r < Rows; ++r) values[r] = hn::LoadU(d, packed + column + run + (r - 1) * shape.pitch);
      do {
#pragma GCC unroll 8
        for (int r = 1; r < Rows; ++r) values[r - 1] = values[r];
        values[Rows - 1] = hn::LoadU(d, packed + column + run + (Rows - 1) * shape.pitch);
        const auto factor = hn::Set(d, weight[term->weight]);
#pragma GCC unroll 8
        for (int r = 0; r < Rows; ++r) sums[r] = hn::MulAdd(factor, values[r], sums[r]);
        run += shape.pitch;
      } while (++term != terms_end && term->run == run);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) hn::StoreU(sums[r], d, plane + r * shape.columns + column);
  }
}

template <class T>
void slide_filter(const ConvBlock& block, const ConvRows& shape, const T* packed, const T* weight, T bias,
                  T* plane) {
  // Seven sums, seven rows and a weight fit sixteen registers.
  constexpr int tall = is_tuned<T> ? 7 : ConvRows::fewest;
  for (int64_t done = 0; done < shape.rows;) {
    const int64_t left = shape.rows - done;
    const bool is_tall =
        is_tuned<T> && shape.rows >= tall && left > ConvRows::fewest && left != 2 * ConvRows::fewest;
    const int64_t count = is_tall ? tall : ConvRows::fewest;
    const int64_t row = std::min(done, shape.rows - count);
    const T* in = packed + row * shape.pitch;
    T* out = plane + row * shape.columns;
    is_tall ? slide_rows<tall>(block, shape, in, weight, bias, out)
            : slide_rows<ConvRows::fewest>(block, shape, in, weight, bias, out);
    done += count;
  }
}

template <class T>
void add_to_filters(const ConvBlock& block, const T* packed, const T* planes, T* weight) {
  for (int64_t f = 0; f < block.filters;) {
    const int64_t filters = next_filters<T>(block.filters - f);
    for (int64_t term = 0; term < block.term_count;) {
      const int64_t width = next_width<T>(block.term_count - term, filters);
      tile_of<DotTile, T>(filters, width)(block, packed, planes + f * block.plane_stride, block.terms + term,
                                          weight + f * block.filter_stride);
      term += width;
    }
    f += filters;
  }
}

template <class T>
void add_into(T* sum, const T* values, int64_t count) {
  const auto add = [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); };
  map_lanes(sum, count, add, sum, values);
}

template <class T>
void fill(T* to, T value, int64_t count) {
  map_lanes(to, count, [value]() HWY_ATTR { return hn::Set(hn::ScalableTag<T>(), value); });
}

template <class T>
constexpr ConvKernels<T> table{lanes_of<hn::ScalableTag<T>>,
                               copy_box<T>,
                               apply_filters<T>,
                               slide_filter<T>,
                               add_to_filters<T>,
                               add_into<T>,
                               fill<T>};

}  // namespace spool::kernels::HWY_NAMESPACE::conv
HWY_AFTER_NAMESPACE();

#endif
