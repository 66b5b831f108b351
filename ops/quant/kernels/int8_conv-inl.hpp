// The int8 convolution. Compiled once per target.
//
// A word holds neighbouring channels of one pixel, and vectors run along the result's positions. The image is
// copied once for each column of the window, at the result's width, so that every tap is a plain offset.
#if defined(SPOOL_INT8_CONV_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_INT8_CONV_INL
#undef SPOOL_INT8_CONV_INL
#else
#define SPOOL_INT8_CONV_INL
#endif

#include "ops/quant/kernels/int8_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace int8 {

template <class T>
HWY_NOINLINE void finish_channel(const Int8Operands& operands, const PerChannel<T>& given,
                                 const int32_t* sums, int64_t channel, int64_t count, int64_t place) {
  const auto at = [](const T* values, int64_t i)
                      HWY_ATTR { return hn::Set(hn::ScalableTag<T>(), values != nullptr ? values[i] : 0); };
  const Channels<T> one{at(given.scales, channel), at(given.bias, channel),
                        at(given.slopes, channel * operands.slope_step)};
  finish<T>(operands, sums, count, place, [&](int64_t /*i*/, int64_t /*lanes*/) HWY_ATTR { return one; });
}

template <class Form>
class Conv {
 public:
  static int64_t scratch_bytes(const Int8ConvShape& shape) { return Conv(shape).scratch_words_ * 4; }

  static void run(const Int8ConvShape& shape, const Int8Operands& operands, int64_t begin, int64_t end,
                  void* scratch) {
    const Conv conv(shape);
    const int32_t zero_point = zero_point_of(operands);
    const int32_t shift = Form::shift(zero_point);
    auto* words = static_cast<int32_t*>(scratch);
    conv.prepare(operands.weight, zero_point + shift, words);
    for (int64_t piece = begin; piece < end; ++piece) {
      conv.spread(operands.x + piece * shape.channels * shape.rows.size * shape.columns.size, shift, words);
      conv.multiply(operands, piece, words);
    }
  }

 private:
  using Term = typename Form::Term;
  using Terms = typename Form::Terms;
  static constexpr int64_t per_word = terms_per_word<Form>;
  static constexpr int term_bits = 32 / per_word;
  static constexpr int32_t term_mask = (1 << term_bits) - 1;
  static constexpr int64_t strip = 256;  ///< Positions that are summed before they are finished.

  explicit Conv(const Int8ConvShape& shape) : shape_(shape) {
    const PoolAxis& rows = shape.rows;
    const int64_t height = (rows.windows - 1) * rows.stride + (rows.taps - 1) * rows.dilation + 1;
    phase_rows_ = (height + rows.stride - 1) / rows.stride;
    plane_ = std::min(rows.stride, height) * phase_rows_ * shape.columns.windows;
    layers_ = (shape.channels + per_word - 1) / per_word;
    depth_ = layers_ * rows.taps * shape.columns.taps;
    height_ = height;
    // The scratch: an offset for each tap, the weights, each channel's excess, one layer, and its copies.
    weights_at_ = 2 * depth_;
    excess_at_ = weights_at_ + shape.groups * shape.outputs * depth_;
    layer_at_ = excess_at_ + shape.groups * shape.outputs;
    copies_at_ = (layer_at_ + rows.size * shape.columns.size + 2 * word_lanes) / word_lanes * word_lanes;
    scratch_words_ = copies_at_ + layers_ * shape.columns.taps * plane_ + word_lanes;
  }

  /// Rows of the padded image that are a stride apart are neighbours in a copy.
  int64_t place_of_row(int64_t y) const {
    return (y % shape_.rows.stride * phase_rows_ + y / shape_.rows.stride) * shape_.columns.windows;
  }

  /// Fills in all that does not depend on the image, the padding included.
  void prepare(const int8_t* weight, int32_t zero_term, int32_t* words) const {
    const int64_t columns = shape_.columns.taps;
    const int64_t taps = shape_.rows.taps * columns;
    auto* offsets = reinterpret_cast<int64_t*>(words);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      for (int64_t i = 0; i < shape_.rows.taps; ++i) {
        const int64_t row = place_of_row(i * shape_.rows.dilation);
        for (int64_t j = 0; j < columns; ++j) *offsets++ = (layer * columns + j) * plane_ + row;
      }
    }
    std::fill(words + weights_at_, words + excess_at_, 0);
    for (int64_t o = 0; o < shape_.groups * shape_.outputs; ++o) {
      int32_t total = 0;
      for (int64_t channel = 0; channel < shape_.channels; ++channel, weight += taps) {
        int32_t* packed = words + weights_at_ + o * depth_ + channel / per_word * taps;
        const int64_t position = channel % per_word * term_bits;
        for (int64_t tap = 0; tap < taps; ++tap) {
          total += weight[tap];
          packed[tap] |= (weight[tap] & term_mask) << position;
        }
      }
      words[excess_at_ + o] = zero_term * total;
    }
    const WordVec padding = hn::BitCast(Words(), hn::Set(Terms(), static_cast<Term>(zero_term)));
    for (int64_t i = copies_at_; i < scratch_words_; i += word_lanes) {
      hn::StoreU(padding, Words(), words + std::min(i, scratch_words_ - word_lanes));
    }
  }

  static void interleave(const int8_t* image, int64_t channels, int64_t pixels, int32_t shift,
                         int32_t* layer) {
    const Words d;
    for (int64_t i = 0; i < pixels; i += word_lanes) {
      WordVec word = hn::Zero(d);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const WordVec codes = load_words(image + channel * pixels + i, pixels - i);
        const auto terms = hn::And(codes + hn::Set(d, shift), hn::Set(d, term_mask));
        word = hn::Or(word, hn::ShiftLeftSame(terms, static_cast<int>(channel) * term_bits));
      }
      hn::StoreU(word, d, layer + i);
    }
  }

  static HWY_INLINE void copy_row(const int32_t* from, int64_t stride, int64_t count, int32_t* to) {
    const Words d;
    if (stride != 1) {
      for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
    } else if (count < word_lanes) {
      store_first(load_first(d, from, count), d, to, count);
    } else {
      for (int64_t i = 0; i < count - word_lanes; i += word_lanes)
        hn::StoreU(hn::LoadU(d, from + i), d, to + i);
      hn::StoreU(hn::LoadU(d, from + count - word_lanes), d, to + count - word_lanes);
    }
  }

  void spread(const int8_t* image, int32_t shift, int32_t* words) const {
    const PoolAxis rows = shape_.rows;
    const PoolAxis columns = shape_.columns;
    const int64_t pixels = rows.size * columns.size;
    const int64_t used_rows = std::min(rows.size, height_ - rows.padding);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      interleave(image + layer * per_word * pixels, std::min(per_word, shape_.channels - layer * per_word),
                 pixels, shift, words + layer_at_);
      for (int64_t j = 0; j < columns.taps; ++j) {
        const auto [first, end] = windows_inside(columns, j, j);
        if (first == end) continue;
        const int32_t* from =
            words + layer_at_ + first * columns.stride + j * columns.dilation - columns.padding;
        int32_t* copy = words + copies_at_ + (layer * columns.taps + j) * plane_ + first;
        for (int64_t top = 0; top < std::min(rows.stride, used_rows); ++top) {
          int64_t place = place_of_row(top + rows.padding);
          for (int64_t y = top; y < used_rows; y += rows.stride, place += columns.windows) {
            copy_row(from + y * columns.size, columns.stride, end - first, copy + place);
          }
        }
      }
    }
  }

  template <int Outputs, int Vectors>
  HWY_INLINE void tile(const int32_t* words, int64_t channel, int64_t position, int32_t* out) const {
    const Words d;
    const auto* offsets = reinterpret_cast<const int64_t*>(words);
    const int32_t* weights = words + weights_at_ + channel * depth_;
    const int32_t* image = words + copies_at_ + position;
    Form sums[size_t{Outputs}][size_t{Vectors}];
#pragma GCC unroll 16
    for (int i = 0; i < Outputs * Vectors; ++i) sums[i / Vectors][i % Vectors].clear();
    int64_t k = 0;
    do {
#pragma GCC unroll 4
      for (int o = 0; o < Outputs; ++o) {
        const auto w = hn::BitCast(Terms(), hn::Set(d, weights[o * depth_ + k]));
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
          sums[o][v].add(hn::BitCast(Terms(), hn::LoadU(d, image + offsets[k] + v * word_lanes)), w);
        }
      }
    } while (++k < depth_);
#pragma GCC unroll 16
    for (int i = 0; i < Outputs * Vectors; ++i) {
      const int o = i / Vectors;
      const int v = i % Vectors;
      hn::Store(sums[o][v].total() - hn::Set(d, words[excess_at_ + channel + o]), d,
                out + o * strip + v * word_lanes);
    }
  }

  template <int Outputs>
  HWY_NOINLINE void sum_strip(const int32_t* words, int64_t channel, int64_t first, int64_t count,
                              int32_t* sums) const {
    int64_t i = 0;
    for (; i + (Form::tile - 1) * word_lanes < count; i += Form::tile * word_lanes) {
      tile<Outputs, Form::tile>(words, channel, first + i, sums + i);
    }
    for (; i < count; i += word_lanes) tile<Outputs, 1>(words, channel, first + i, sums + i);
  }

  void multiply(const Int8Operands& operands, int64_t piece, const int32_t* words) const {
    const int64_t positions = shape_.rows.windows * shape_.columns.windows;
    const int64_t first_channel = piece % shape_.groups * shape_.outputs;
    alignas(64) int32_t sums[4 * strip];
    for (int64_t first = 0; first < positions; first += strip) {
      const int64_t count = std::min(strip, positions - first);
      for (int64_t o = 0; o < shape_.outputs;) {
        const int64_t together = o + 4 <= shape_.outputs ? 4 : 1;
        if (together == 4) {
          sum_strip<4>(words, first_channel + o, first, count, sums);
        } else {
          sum_strip<1>(words, first_channel + o, first, count, sums);
        }
        for (int64_t i = 0; i < together; ++i, ++o) {
          const int64_t channel = first_channel + o;
          const int64_t place = (piece * shape_.outputs + o) * positions + first;
          operands.levels != nullptr
              ? finish_channel(operands, operands.whole, sums + i * strip, channel, count, place)
              : finish_channel(operands, operands.reals, sums + i * strip, channel, count, place);
        }
      }
    }
  }

  Int8ConvShape shape_;
  int64_t height_;      ///< The rows of the padded image that some window meets.
  int64_t phase_rows_;  ///< Those of them that are a whole number of strides from the first.
  int64_t plane_;       ///< Words in a copy.
  int64_t layers_;      ///< Words for a pixel.
  int64_t depth_;       ///< Words for a window.
  int64_t weights_at_, excess_at_, layer_at_, copies_at_, scratch_words_;
};

}  // namespace int8
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
