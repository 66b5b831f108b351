// The int8 linear layer, as dot products along the stored rows of the weight. Compiled once per target.
#if defined(SPOOL_INT8_LINEAR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_INT8_LINEAR_INL
#undef SPOOL_INT8_LINEAR_INL
#else
#define SPOOL_INT8_LINEAR_INL
#endif

#include "ops/quant/kernels/int8_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace int8 {

inline constexpr int64_t piece_rows = Int8LinearShape::piece_rows;
inline constexpr int64_t piece_outputs = Int8LinearShape::piece_outputs;

template <class T>
HWY_NOINLINE void finish_row(const Int8Operands& operands, const PerChannel<T> given, const int32_t* sums,
                             int64_t first, int64_t count, int64_t place) {
  const bool one_slope = given.slopes != nullptr && operands.slope_step == 0;
  finish<T>(operands, sums, count, place, [&](int64_t i, int64_t lanes) SPOOL_INLINE_LAMBDA {
    const hn::ScalableTag<T> d;
    const auto load = [&](const T* values) SPOOL_INLINE_LAMBDA {
      if (values == nullptr) return hn::Zero(d);
      return lanes == word_lanes ? hn::LoadU(d, values + first + i)
                                 : load_first(d, values + first + i, lanes);
    };
    return Channels<T>{load(given.scales), load(given.bias),
                       one_slope ? hn::Set(d, given.slopes[0]) : load(given.slopes)};
  });
}

/// Nothing may be read past a row, so its last vector overlaps the one before, and the terms of the input
/// that would count twice are zero. A row shorter than a vector is copied.
template <class Form>
class Linear {
 public:
  static int64_t scratch_bytes(const Int8LinearShape& shape) {
    return (std::min(shape.rows, piece_rows) + 6) * padded(shape.depth) * int64_t{sizeof(Term)};
  }

  static void run(const Int8LinearShape& shape, const Int8Operands& operands, int64_t begin, int64_t end,
                  void* scratch) {
    const int32_t zero_point = zero_point_of(operands);
    const int32_t excess = zero_point + Form::shift(zero_point);
    auto* terms = static_cast<Term*>(scratch);
    alignas(64) int32_t sums[piece_rows + 1][piece_outputs];
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t row = piece / shape.pieces_across() * piece_rows;
      const int64_t first = piece % shape.pieces_across() * piece_outputs;
      const int64_t rows = std::min(piece_rows, shape.rows - row);
      const int64_t count = std::min(piece_outputs, shape.outputs - first);
      if (piece == begin || first == 0) {
        pack(operands.x + row * shape.depth, rows, shape.depth, Form::shift(zero_point), terms);
      }
      // A last row of ones gives the sums of the weights.
      multiply(terms, rows + (excess != 0 ? 1 : 0), operands.weight + first * shape.depth, count, shape.depth,
               sums[0]);
      for (int64_t r = 0; r < rows; ++r) {
        for (int64_t i = 0; i < count && excess != 0; i += word_lanes) {
          const Words d;
          hn::Store(hn::Load(d, sums[r] + i) - hn::Set(d, excess) * hn::Load(d, sums[rows] + i), d,
                    sums[r] + i);
        }
        const int64_t place = (row + r) * shape.outputs + first;
        operands.levels != nullptr ? finish_row(operands, operands.whole, sums[r], first, count, place)
                                   : finish_row(operands, operands.reals, sums[r], first, count, place);
      }
    }
  }

 private:
  using Term = typename Form::Term;
  using Terms = typename Form::Terms;
  static constexpr int64_t step = lanes_of<Terms>;
  static int64_t padded(int64_t depth) { return std::max(step, round_up(depth, step)); }

  /// Where the last vector of `row` is to be loaded from.
  static HWY_INLINE const int8_t* last_vector(const int8_t* row, int64_t depth, int8_t* copy) {
    if (depth >= step) return row + depth - step;
    std::fill_n(copy, step, int8_t{0});
    std::copy_n(row, depth, copy + step - depth);
    return copy;
  }

  static void pack(const int8_t* x, int64_t rows, int64_t depth, int32_t shift, Term* terms) {
    const Terms d;
    const int64_t last = padded(depth) - step;
    const auto counted = hn::FirstN(d, static_cast<size_t>(padded(depth) - depth));
    const auto shifts = hn::Set(d, static_cast<Term>(shift));
    int8_t copy[step];
    for (int64_t r = 0; r < rows; ++r, x += depth, terms += last + step) {
      for (int64_t k = 0; k < last; k += step) hn::Store(Form::load(x + k) + shifts, d, terms + k);
      hn::Store(hn::IfThenZeroElse(counted, Form::load(last_vector(x, depth, copy)) + shifts), d,
                terms + last);
    }
    for (int64_t k = 0; k < last; k += step) hn::Store(hn::Set(d, 1), d, terms + k);
    hn::Store(hn::IfThenZeroElse(counted, hn::Set(d, 1)), d, terms + last);
  }

  template <class Stored>
  struct FourWeights {
    const Stored* rows[4];
    const Stored* last_vectors[4];
  };
  static HWY_INLINE hn::Vec<Terms> load(const int8_t* codes) { return Form::load(codes); }
  static HWY_INLINE hn::Vec<Terms> load(const int16_t* widened) { return hn::Load(Terms(), widened); }

  template <int Rows, class Stored>
  static HWY_INLINE void tile(const Term* terms, int64_t width, const FourWeights<Stored>& weights,
                              int32_t* out) {
    Form sums[size_t{Rows}][4];
#pragma GCC unroll 16
    for (int i = 0; i < Rows * 4; ++i) sums[i / 4][i % 4].clear();
    const auto add = [&](int64_t k, const Stored* const* from, int64_t at) SPOOL_INLINE_LAMBDA {
#pragma GCC unroll 4
      for (int o = 0; o < 4; ++o) {
        const auto w = load(from[o] + at);
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) sums[r][o].add(hn::Load(Terms(), terms + r * width + k), w);
      }
    };
    for (int64_t k = 0; k < width - step; k += step) add(k, weights.rows, k);
    add(width - step, weights.last_vectors, 0);
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) {
      hn::Store(four_totals(Words(), sums[r][0].total(), sums[r][1].total(), sums[r][2].total(),
                            sums[r][3].total()),
                hn::FixedTag<int32_t, 4>(), out + r * piece_outputs);
    }
  }

  static HWY_INLINE FourWeights<Term> widen(const FourWeights<int8_t>& codes, int64_t width, Term* room) {
    FourWeights<Term> widened;
    for (int o = 0; o < 4; ++o, room += width) {
      for (int64_t k = 0; k < width - step; k += step) hn::Store(load(codes.rows[o] + k), Terms(), room + k);
      hn::Store(load(codes.last_vectors[o]), Terms(), room + width - step);
      widened.rows[o] = room;
      widened.last_vectors[o] = room + width - step;
    }
    return widened;
  }

  /// Fills whole vectors of sums. `terms` has room for five more rows, of which the first is kept.
  static HWY_NOINLINE void multiply(Term* terms, int64_t rows, const int8_t* weight, int64_t outputs,
                                    int64_t depth, int32_t* sums) {
    const int64_t width = padded(depth);
    for (int64_t r = 0; r < rows && outputs % word_lanes != 0; ++r) {
      hn::Store(hn::Zero(Words()), Words(), sums + r * piece_outputs + outputs / word_lanes * word_lanes);
    }
    int8_t copies[4][step];
    for (int64_t first = 0; first < outputs; first += 4) {
      FourWeights<int8_t> four;
#pragma GCC unroll 4
      for (int o = 0; o < 4; ++o) {
        four.rows[o] = weight + std::min(first + o, outputs - 1) * depth;
        four.last_vectors[o] = last_vector(four.rows[o], depth, copies[o]);
      }
      int64_t r = 0;
      int32_t* out = sums + first;
      if (rows >= 4) {
        if constexpr (sizeof(Term) == 1) {
          for (; r + 4 <= rows; r += 4) tile<4>(terms + r * width, width, four, out + r * piece_outputs);
        } else {
          const FourWeights<Term> widened = widen(four, width, terms + (rows + 1) * width);
          for (; r + Form::tile <= rows; r += Form::tile) {
            tile<Form::tile>(terms + r * width, width, widened, out + r * piece_outputs);
          }
        }
      }
      for (; r + 2 <= rows; r += 2) tile<2>(terms + r * width, width, four, out + r * piece_outputs);
      if (r < rows) tile<1>(terms + r * width, width, four, out + r * piece_outputs);
    }
  }
};

}  // namespace int8
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
