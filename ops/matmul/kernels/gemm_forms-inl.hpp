// The forms of the f32 product: each walks blocks that fit the caches. A sum's order depends on the plan
// alone, never on its tile or part. Compiled once per target.
#if defined(SPOOL_GEMM_FORMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_GEMM_FORMS_INL
#undef SPOOL_GEMM_FORMS_INL
#else
#define SPOOL_GEMM_FORMS_INL
#endif

#include "ops/matmul/kernels/gemm_tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

// In floats. Cores with AVX-512 have a second-level cache of 1 MiB or more, of which B gets half.
constexpr int64_t l1_block = l1_share / 4;
constexpr int64_t l2_block = (lanes == 16 ? 2 : 1) * l2_least / 4;

/// The piece of the result that one part computes.
HWY_INLINE Block share_of(const Gemm& gemm, int64_t part, int64_t parts) {
  const GemmShape& shape = gemm.shape;
  if (parts == 1) return {0, 0, shape.m, shape.n};
  // The longer side is cut, so that less is read twice. Unless each part would then pack all of B, rows go
  // first: a weight's rows so stay with one core, from its gradient to its next use.
  const bool cuts_rows = gemm.packs_b && shape.a.row != 1 ? shape.m > shape.n : 4 * shape.m >= shape.n;
  const int64_t size = cuts_rows ? shape.m : shape.n, unit = cuts_rows ? 4 : panel_width;
  const int64_t units = divide_up(size, unit);
  const int64_t begin = std::min(size, units * part / parts * unit);
  const int64_t count = std::min(size, units * (part + 1) / parts * unit) - begin;
  return cuts_rows ? Block{begin, 0, count, shape.n} : Block{0, begin, shape.m, count};
}

/// Two middling tiles are faster than a full one and a thin one.
HWY_INLINE int64_t next_tile_rows(int64_t left) {
  return left <= tile_rows ? left : left < 2 * tile_rows - 2 ? (left + 1) / 2 : tile_rows;
}

/// Copies a strip whose columns are adjacent in memory, as [depth, tile_rows] for each of its tiles.
HWY_NOINLINE void pack_strip(const float* from, int64_t stride, int64_t rows, int64_t depth, float* to) {
  // Eight floats are one move, and the next step overwrites those that are too many. Eight lines fit one set
  // of the cache, where a long stride may put them all.
  constexpr int64_t moved = tile_rows == 6 ? 8 : tile_rows, lines = 8;
  for (int64_t first = 0; first < depth; first += lines) {
    float* tile = to;
    for (int64_t i = 0; i < rows; i += next_tile_rows(rows - i), tile += depth * tile_rows) {
      const auto copy = [&](int64_t p, int64_t count) {
        std::memcpy(tile + p * tile_rows, from + p * stride + i, static_cast<size_t>(count) * sizeof(float));
      };
      // Reading on past the strip stays within A, since more columns follow.
      if (first + lines < depth) {
#pragma GCC unroll 8
        for (int64_t p = 0; p < lines; ++p) copy(first + p, moved);
      } else if (rows - i >= tile_rows) {
        for (int64_t p = first; p < depth; ++p) copy(p, tile_rows);
      } else {
        for (int64_t p = first; p < depth; ++p) copy(p, rows - i);
      }
    }
  }
}

/// The factors for `columns` of B from `b` on, which are packed into `panels` if the plan says so.
HWY_INLINE Factors factors_for(const Gemm& gemm, const float* b, int64_t depth, int64_t columns,
                               float* panels) {
  if (!gemm.packs_b)
    return {nullptr, gemm.shape.a, b, gemm.shape.b.row, gemm.b_in_panels ? gemm.shape.k : 1, depth};
  pack_panels<panel_width>(b, gemm.shape.b, depth, columns, panels);
  return {nullptr, gemm.shape.a, panels, panel_width, depth, depth};
}

/// Covers a block that is one tile high.
HWY_INLINE void multiply_row(const Gemm& gemm, const Factors& factors, const Destination& to,
                             const Block& block) {
  const int64_t width = (gemm.packs_b || block.rows > 2 ? tile_vectors : widest_tile(block.rows)) * lanes;
  const int64_t whole = block.columns & -width;
  if (whole > 0) tiles_for(factors, block.rows, width)(factors, to, block.row, block.column, 0, whole);
  if (whole < block.columns)
    tiles_for(factors, block.rows, block.columns - whole)(factors, to, block.row, block.column, whole,
                                                          block.columns);
}

/// A sink gets at least this many sums at once, if there are so many: they and its arrays share L1.
constexpr int64_t sink_batch = l1_block / GemmSink::most_arrays;

/// How the outer-product form divides its scratch, in floats.
struct ScratchLayout {
  explicit ScratchLayout(const Gemm& gemm)
      : strip(gemm.packs_b ? round_up(gemm.depth * gemm.width, 16) : 0),
        sums(strip + (gemm.packs_a ? round_up(strip_rows * gemm.depth, 16) : 0)),
        end(sums + round_up(gemm.turns_result ? std::min(gemm.shape.m, strip_rows) * gemm.width
                            : gemm.feeds_sink ? sink_batch + tile_rows * gemm.width
                                              : 0,
                            16)) {}
  int64_t strip;  ///< B's panels come first.
  int64_t sums;
  int64_t end;
};

/// The operands as the planned shape sees them.
HWY_INLINE GemmOperands oriented(const Gemm& gemm, GemmOperands operands) {
  if (gemm.swaps_operands) std::swap(operands.a, operands.b);
  return operands;
}

/// The general form: a few rows of A stay in L1 while a block of B streams past them from L2.
class BlockWalk {
 public:
  HWY_INLINE BlockWalk(const Gemm& gemm, const GemmOperands& operands, const Block& share, float* scratch)
      : gemm_(gemm),
        shape_(gemm.shape),
        operands_(oriented(gemm, operands)),
        share_(share),
        scratch_(scratch),
        layout_(gemm) {}

  HWY_INLINE void run() {
    for (block_ = block_at(0, share_.column); block_.columns > 0; block_ = next_block_) {
      const int64_t below = block_.row + block_.rows;
      next_block_ =
          below < shape_.k ? block_at(below, block_.column) : block_at(0, block_.column + block_.columns);
      const float* b = operands_.b + block_.row * shape_.b.row + block_.column * shape_.b.column;
      const Factors factors = factors_for(gemm_, b, block_.rows, block_.columns, scratch_);
      const Destination to = destination_of(gemm_, operands_, block_.row == 0, below == shape_.k);
      for (int64_t row = share_.row; row < end_row(); row += strip_rows) multiply_strip(factors, to, row);
    }
  }

 private:
  HWY_INLINE int64_t end_row() const { return share_.row + share_.rows; }
  /// Of B. Past the last one it has no columns.
  HWY_INLINE Block block_at(int64_t row, int64_t column) const {
    return {row, column, std::min(gemm_.depth, shape_.k - row),
            std::min(gemm_.width, share_.column + share_.columns - column)};
  }

  HWY_INLINE void multiply_strip(Factors factors, const Destination& to, int64_t strip) const {
    const int64_t height = std::min(strip_rows, end_row() - strip), columns = block_.columns;
    factors.a = operands_.a + strip * shape_.a.row + block_.row * shape_.a.column;
    if (gemm_.packs_a) {
      pack_strip(factors.a, shape_.a.column, height, factors.depth, scratch_ + layout_.strip);
      factors.a = scratch_ + layout_.strip;
      factors.a_strides = {1, tile_rows};
    }
    const bool buffered = gemm_.turns_result || gemm_.feeds_sink;
    const Destination buffer{.c = scratch_ + layout_.sums, .c_row = round_up(columns, lanes)};
    for (int64_t i = 0, held = 0; i < height;) {
      const int64_t rows = next_tile_rows(height - i);
      Lookahead lookahead;
      if (gemm_.looks_ahead) factors.lookahead = &look_ahead(lookahead, to, strip, i);
      multiply_row(gemm_, factors, buffered ? buffer : to,
                   buffered ? Block{held, 0, rows, columns} : Block{strip + i, block_.column, rows, columns});
      i += rows;
      held += rows;
      if (i < height) factors.a += gemm_.packs_a ? factors.depth * tile_rows : rows * shape_.a.row;
      if (gemm_.feeds_sink && (i == height || held * buffer.c_row >= sink_batch)) {
        operands_.sink->take(operands_.sink->context, buffer.c, buffer.c_row,
                             {strip + i - held, block_.column, held, columns});
        held = 0;
      }
    }
    if (gemm_.turns_result)
      finish_transposed_block(buffer.c, buffer.c_row, to, {strip, block_.column, height, columns});
  }

  /// What the row of tiles at row `i` of a strip fetches: the next one's operands, and its part of those that
  /// are moved a strip or a block at a time.
  HWY_NOINLINE Lookahead& look_ahead(Lookahead& ahead, const Destination& to, int64_t strip,
                                     int64_t i) const {
    constexpr int64_t height = tile_rows;
    const int64_t row = strip + i, tile = i / height, tiles = strip_rows / height;
    const auto rows_of_a = [&](int64_t first, int64_t count) {
      if (first >= end_row() && next_block_.columns > 0)
        return Block{share_.row, next_block_.row, std::min(count, share_.rows), next_block_.rows};
      return Block{first, block_.row, std::min(count, end_row() - first), block_.rows};
    };
    // A small A stays in L2 from the first block of columns on.
    const float* a =
        block_.column > share_.column && share_.rows * shape_.k <= l2_block / 4 ? nullptr : operands_.a;
    if (shape_.a.column == 1) {
      ahead.add(a, shape_.a, rows_of_a(row + height, height));
    } else {
      ahead.add(a, shape_.a, rows_of_a(strip + strip_rows, strip_rows), tile, tiles);
    }

    const Block below{row + height, block_.column, std::min(height, end_row() - row - height),
                      block_.columns};
    if (gemm_.feeds_sink) {
      for (const float* array : operands_.sink->arrays) ahead.add(array, {shape_.c_row, 1}, below);
    } else {
      const float* const arrays[] = {to.c, to.addend == to.c ? nullptr : to.addend, to.gate};
      for (const float* array : arrays) {
        if (gemm_.turns_result) {
          ahead.add(array, {1, shape_.c_row},
                    {strip, block_.column, std::min(strip_rows, end_row() - strip), block_.columns}, tile,
                    tiles);
        } else {
          ahead.add(array, {shape_.c_row, 1}, below);
        }
      }
    }
    ahead.add(operands_.b, shape_.b, next_block_, (row - share_.row) / height,
              std::max<int64_t>(share_.rows / height - 1, 1));
    ahead.spread_over(block_.rows * std::max<int64_t>(block_.columns / panel_width, 1));
    return ahead;
  }

  const Gemm& gemm_;
  const GemmShape& shape_;
  GemmOperands operands_;
  Block share_;
  float* scratch_;
  ScratchLayout layout_;
  Block block_;  ///< Of B, as is the next.
  Block next_block_;
};

void run_outer(const Gemm& gemm, const GemmOperands& operands, void* scratch, int64_t part, int64_t parts) {
  const Block share = share_of(gemm, part, parts);
  if (share.rows > 0) BlockWalk(gemm, operands, share, static_cast<float*>(scratch)).run();
}

/// The same for a product that is one block and goes straight to C, where set-up would show.
void run_small(const Gemm& gemm, const GemmOperands& operands, void* scratch, int64_t part, int64_t parts) {
  const GemmShape& shape = gemm.shape;
  const Block share = share_of(gemm, part, parts);
  Factors factors = factors_for(gemm, operands.b + share.column * shape.b.column, shape.k, share.columns,
                                static_cast<float*>(scratch));
  const Destination to = destination_of(gemm, operands, true, true);
  for (int64_t row = share.row, end = row + share.rows, rows = 0; row < end; row += rows) {
    rows = next_tile_rows(end - row);
    factors.a = operands.a + row * shape.a.row;
    multiply_row(gemm, factors, to, {row, share.column, rows, share.columns});
  }
}

/// For operands that are both adjacent along the depth, and too thin to pay for transposing one.
void run_dots(const Gemm& gemm, const GemmOperands& given, void* /*scratch*/, int64_t part, int64_t parts) {
  const GemmShape& shape = gemm.shape;
  const GemmOperands operands = oriented(gemm, given);
  const Block share = share_of(gemm, part, parts);
  for (int64_t strip = share.row, last_row = strip + share.rows; strip < last_row; strip += strip_rows) {
    const int64_t strip_end = std::min(strip + strip_rows, last_row);
    for (int64_t p = 0, depth = 0; p < shape.k; p += depth) {
      depth = shape.k - p < gemm.depth + lanes ? shape.k - p : gemm.depth;
      const Destination to = destination_of(gemm, operands, p == 0, p + depth == shape.k);
      for (int64_t j = share.column, end = j + share.columns; j < end; j += gemm.width) {
        for (int64_t i = strip; i < strip_end; i += dot_rows) {
          const Factors factors{
              operands.a + i * shape.a.row + p, shape.a, operands.b + p, 1, shape.b.column, depth};
          dot_tiles_of(strip_end - i, factors, to, i, j, std::min(j + gemm.width, end));
        }
      }
    }
  }
}

}  // namespace
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
