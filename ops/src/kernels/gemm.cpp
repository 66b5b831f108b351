// The f32 product: which form suits a shape, and each form's walk over blocks that fit the caches. A sum's
// order depends on the plan alone, never on its tile or part.
#include "ops/src/kernels/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/src/kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "ops/src/kernels/gemm_tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

// Sizes in floats. They are fixed, and not read from the processor, so that the bits of a result are too.
constexpr int64_t l1_block = 4096;
constexpr int64_t l2_block = 65536;

/// The piece of the result that one part computes. The longer side is cut, so that less is read twice.
HWY_INLINE Block share_of(const GemmShape& shape, int64_t part, int64_t parts) {
  if (parts == 1) return {0, 0, shape.m, shape.n};
  const bool cuts_rows = shape.m >= shape.n;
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
  int64_t i = 0;
  if (rows == strip_rows) {
    for (int64_t p = 0; p < depth; ++p) {
      prefetch(from + std::min(p + lines_ahead, depth - 1) * stride, strip_rows);
#pragma GCC unroll 12
      for (i = 0; i < strip_rows; i += tile_rows) {
        std::memcpy(to + i * depth + p * tile_rows, from + p * stride + i, tile_rows * sizeof(float));
      }
    }
    return;
  }
  for (; i < rows; i += next_tile_rows(rows - i), to += depth * tile_rows) {
    if (rows - i >= tile_rows) {
      for (int64_t p = 0; p < depth; ++p)
        std::memcpy(to + p * tile_rows, from + p * stride + i, tile_rows * sizeof(float));
    } else {
      for (int64_t row = 0; row < rows - i; ++row) {
        for (int64_t p = 0; p < depth; ++p) to[p * tile_rows + row] = from[p * stride + i + row];
      }
    }
  }
}

/// Covers a block of whole vectors with tiles.
HWY_INLINE void multiply_block(Factors factors, bool packed_a, bool packed_b, const Destination& to,
                               const Block& block) {
  const TilesFn full_tiles = full_tiles_for(factors);
  for (int64_t i = 0; i < block.rows;) {
    const int64_t rows = next_tile_rows(block.rows - i);
    const int64_t vectors = packed_b || rows > 2 ? tile_vectors : rows == 2 ? widest_tile(2) : widest_tile(1);
    const int64_t whole = block.columns & -(vectors * lanes);
    const TilesFn tiles = rows == tile_rows ? full_tiles : outer_tiles_of(rows, vectors);
    if (whole > 0) tiles(factors, to, block.row + i, block.column, 0, whole);
    if (whole < block.columns) {
      const TilesFn narrower = outer_tiles_of(rows, (block.columns - whole) / lanes);
      narrower(factors, to, block.row + i, block.column, whole, block.columns);
    }
    i += rows;
    if (i < block.rows) factors.a += packed_a ? factors.depth * tile_rows : rows * factors.a_strides.row;
  }
}

/// How the outer-product form divides its scratch, in floats.
struct ScratchLayout {
  explicit ScratchLayout(const Gemm& gemm) {
    const int64_t rows = std::min(gemm.shape.m, strip_rows);
    strip = round_up(gemm.depth * (gemm.packs_b ? gemm.width : panel_width), 16);
    sums = strip + (gemm.packs_a ? round_up(round_up(rows, tile_rows) * gemm.depth, 16) : 0);
    end = sums + round_up(rows * (gemm.turns_result ? gemm.width : panel_width), 16);
  }
  int64_t strip;  ///< B's panels come first.
  int64_t sums;
  int64_t end;
};

/// `block` of the result from `depth` columns of A and rows of B, which start at the block.
HWY_INLINE void multiply_panels(const Gemm& gemm, const float* a, const float* b, int64_t depth,
                                const Destination& to, const Block& block, float* scratch) {
  const GemmShape& shape = gemm.shape;
  const ScratchLayout layout(gemm);
  // A last panel that ends within a vector is always packed, and its sums go through the buffer.
  const int64_t even = block.columns % lanes == 0 ? block.columns : block.columns / panel_width * panel_width;
  const int64_t ragged = block.columns - even;
  const int64_t first_packed = gemm.packs_b ? 0 : even;
  if (first_packed < block.columns) {
    pack_panels<panel_width>(b + first_packed * shape.b.column, shape.b, depth, block.columns - first_packed,
                             scratch);
  }
  const int64_t stride = gemm.turns_result ? gemm.width : panel_width;
  const Destination buffer{.c = scratch + layout.sums, .c_row = stride};

  for (int64_t i = 0; i < block.rows; i += strip_rows) {
    const int64_t row = block.row + i, rows = std::min(strip_rows, block.rows - i);
    Factors factors{a + i * shape.a.row, shape.a, b, shape.b.row, 1, depth};
    if (gemm.turns_result && depth >= 64) {
      for (int64_t j = 0; j < block.columns; ++j) prefetch(to.c + (block.column + j) * to.c_row + row, rows);
    }
    if (gemm.packs_a) {
      pack_strip(factors.a, shape.a.column, rows, depth, scratch + layout.strip);
      factors.a = scratch + layout.strip;
      factors.a_strides = {1, tile_rows};
    }
    Factors packed{factors.a, factors.a_strides, scratch, panel_width, depth, depth};
    if (even > 0) {
      multiply_block(gemm.packs_b ? packed : factors, gemm.packs_a, gemm.packs_b,
                     gemm.turns_result ? buffer : to,
                     gemm.turns_result ? Block{0, 0, rows, even} : Block{row, block.column, rows, even});
    }
    if (ragged > 0) {
      packed.b += (even - first_packed) * depth;
      multiply_block(packed, gemm.packs_a, true, buffer,
                     {0, gemm.turns_result ? even : 0, rows, round_up(ragged, lanes)});
      if (!gemm.turns_result) finish_block(buffer.c, stride, to, {row, block.column + even, rows, ragged});
    }
    if (gemm.turns_result)
      finish_transposed_block(buffer.c, stride, to, {row, block.column, rows, block.columns});
  }
}

/// The operands as the planned shape sees them.
HWY_INLINE GemmOperands oriented(const Gemm& gemm, GemmOperands operands) {
  if (gemm.swaps_operands) std::swap(operands.a, operands.b);
  if (gemm.swaps_operands && !gemm.turns_result) std::swap(operands.row_bias, operands.column_bias);
  return operands;
}

/// The general form: a few rows of A stay in L1 while a block of B streams past them from L2.
void run_outer(const Gemm& gemm, const GemmOperands& given, void* scratch, int64_t part, int64_t parts) {
  const GemmShape& shape = gemm.shape;
  const GemmOperands operands = oriented(gemm, given);
  const Block share = share_of(shape, part, parts);
  if (share.rows == 0) return;
  for (int64_t j = share.column, end = j + share.columns; j < end; j += gemm.width) {
    for (int64_t p = 0; p == 0 || p < shape.k; p += gemm.depth) {
      const int64_t depth = std::min(gemm.depth, shape.k - p);
      multiply_panels(gemm, operands.a + share.row * shape.a.row + p * shape.a.column,
                      operands.b + p * shape.b.row + j * shape.b.column, depth,
                      destination_of(operands, shape.c_row, p == 0, p + depth == shape.k),
                      {share.row, j, share.rows, std::min(gemm.width, end - j)},
                      static_cast<float*>(scratch));
    }
  }
}

/// The same for a product that is one block of whole vectors with nothing to pack, where set-up would show.
void run_small(const Gemm& gemm, const GemmOperands& operands, void* /*scratch*/, int64_t part,
               int64_t parts) {
  const GemmShape& shape = gemm.shape;
  const Block share = share_of(shape, part, parts);
  const Factors factors{
      operands.a + share.row * shape.a.row, shape.a, operands.b + share.column, shape.b.row, 1, shape.k};
  multiply_block(factors, false, false, destination_of(operands, shape.c_row, true, true), share);
}

/// Columns that a sink gets at once.
constexpr int64_t sink_width = 128;

/// One row of tiles, with B in panels, from the factors to the sink.
HWY_INLINE void feed_sink(const Gemm& gemm, const Factors& factors, const GemmSink& sink, const Block& block,
                          float* sums) {
  // Memory keeps up with one tile's worth of requests at a time. A shallow tile leaves nothing to hide
  // behind.
  const bool fetches = factors.depth >= 16 && gemm.shape.m * gemm.shape.n > l2_block / 4;
  const TilesFn tiles =
      block.rows == tile_rows ? full_tiles_for(factors) : outer_tiles_of(block.rows, tile_vectors);
  const Destination buffer{.c = sums, .c_row = sink_width};
  for (int64_t first = 0; first < block.columns; first += sink_width) {
    const int64_t columns = std::min(sink_width, block.columns - first),
                  end = first + round_up(columns, lanes);
    const int64_t whole = end / panel_width * panel_width, step = fetches ? panel_width : whole - first;
    for (int64_t j = first; j < whole; j += step) {
      for (size_t array = 0; fetches && array < std::size(sink.reads) && sink.reads[array] != nullptr;
           ++array) {
        const float* line = sink.reads[array] + block.row * gemm.shape.c_row + block.column + j;
        for (int64_t i = 0; i < block.rows; ++i) prefetch(line + i * gemm.shape.c_row, panel_width);
      }
      tiles(factors, buffer, 0, -first, j, j + step);
    }
    if (whole < end)
      outer_tiles_of(block.rows, (end - whole) / lanes)(factors, buffer, 0, -first, whole, end);
    sink.take(sink.context, sums, sink_width, {block.row, block.column + first, block.rows, columns});
  }
}

/// The general form with one block of depth, for a sink.
void run_into_sink(const Gemm& gemm, const GemmOperands& operands, void* scratch, int64_t part,
                   int64_t parts) {
  const GemmShape& shape = gemm.shape;
  const Block share = share_of(shape, part, parts);
  const ScratchLayout layout(gemm);
  auto* panels = static_cast<float*>(scratch);
  for (int64_t j = share.column, end = j + share.columns; j < end && share.rows > 0; j += gemm.width) {
    const int64_t columns = std::min(gemm.width, end - j);
    pack_panels<panel_width>(operands.b + j * shape.b.column, shape.b, shape.k, columns, panels);
    for (int64_t strip = share.row; strip < share.row + share.rows; strip += strip_rows) {
      const int64_t height = std::min(strip_rows, share.row + share.rows - strip);
      const float* a = operands.a + strip * shape.a.row;
      Factors factors{a, shape.a, panels, panel_width, shape.k, shape.k};
      if (gemm.packs_a) {
        pack_strip(a, shape.a.column, height, shape.k, panels + layout.strip);
        a = panels + layout.strip;
        factors.a_strides = {1, tile_rows};
      }
      for (int64_t i = 0, tile = 0, rows = 0; i < height; i += rows, ++tile) {
        rows = next_tile_rows(height - i);
        factors.a = a + (gemm.packs_a ? tile * tile_rows * shape.k : i * shape.a.row);
        feed_sink(gemm, factors, *operands.sink, {strip + i, j, rows, columns}, panels + layout.sums);
      }
    }
  }
}

/// For operands that are both adjacent along the depth, and too thin to pay for transposing one.
void run_dots(const Gemm& gemm, const GemmOperands& given, void* /*scratch*/, int64_t part, int64_t parts) {
  const GemmShape& shape = gemm.shape;
  const GemmOperands operands = oriented(gemm, given);
  const Block share = share_of(shape, part, parts);
  for (int64_t strip = share.row, last_row = strip + share.rows; strip < last_row; strip += strip_rows) {
    const int64_t strip_end = std::min(strip + strip_rows, last_row);
    for (int64_t p = 0, depth = 0; p < shape.k; p += depth) {
      depth = shape.k - p < gemm.depth + lanes ? shape.k - p : gemm.depth;
      const Destination to = destination_of(operands, shape.c_row, p == 0, p + depth == shape.k);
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

GemmShape transposed(const GemmShape& shape) {
  return {shape.n,    shape.m, shape.k, {shape.b.column, shape.b.row}, {shape.a.column, shape.a.row},
          shape.c_row};
}

/// Even blocks of at most `most`, which is a multiple of `unit`.
HWY_INLINE int64_t block_size(int64_t size, int64_t most, int64_t unit) {
  return round_up(size <= most ? std::max<int64_t>(size, 1) : divide_up(size, divide_up(size, most)), unit);
}

/// B is read where it lies if it stays in L1, or if too few rows of A would share the copy.
bool should_pack_b(const GemmShape& shape) {
  return shape.b.column != 1 || (shape.m > 4 * tile_rows && shape.k * shape.b.row > l1_block + l1_block / 2);
}
/// A transposed A takes a cache line for each step of the depth, and long strides crowd them into few sets.
bool is_scattered_a(const GemmShape& shape) {
  return shape.a.row == 1 && shape.a.column > 16 && shape.k * shape.a.column > l1_block;
}
bool should_pack_a(const GemmShape& shape) { return is_scattered_a(shape) && shape.n > 2 * panel_width; }

/// Estimates in cycles, of a core that does two vector multiply-adds in each.
double outer_cycles(const GemmShape& shape, bool turns_result) {
  const auto m = static_cast<double>(shape.m), n = static_cast<double>(shape.n),
             k = static_cast<double>(shape.k);
  const auto vectors = static_cast<double>(divide_up(shape.n, lanes));
  double cycles = k * std::max(m * vectors * (vectors == 1 ? 0.67 : 0.5), 4.0) + m * vectors;
  if (should_pack_b(shape))
    cycles += k * vectors * (shape.b.column == 1 ? 2 : shape.b.row == 1 ? 3 : 2 * lanes);
  if (is_scattered_a(shape)) cycles += k * m * 0.5;
  if (turns_result) return cycles + 5 * n * static_cast<double>(divide_up(shape.m, lanes)) + 50;
  return shape.n % lanes == 0 ? cycles : cycles + 8 * m + 2 * k;
}
double dot_cycles(const GemmShape& shape) {
  const double steps = static_cast<double>(divide_up(shape.k, lanes)) * (shape.m == 1 ? 3 : 2.3);
  return static_cast<double>(shape.m * divide_up(shape.n, 4)) * (steps + (shape.k % lanes == 0 ? 9 : 12));
}

void plan_dots(Gemm& gemm) {
  gemm.form = run_dots;
  gemm.depth = block_size(gemm.shape.k, l1_block / 4, lanes);
  gemm.width = gemm.shape.m <= dot_rows ? gemm.shape.n : l1_block / gemm.depth / 4 * 4;
}

void plan_outer(Gemm& gemm) {
  const GemmShape& shape = gemm.shape;
  gemm.packs_a = should_pack_a(shape);
  gemm.packs_b = should_pack_b(shape);
  if (!gemm.packs_b && !gemm.turns_result && shape.k * shape.n > l2_block) {
    // B comes from afar and is used once: a few long rows at a time are what the prefetcher follows.
    gemm.depth = block_size(shape.k, 32, 1);
    gemm.width = block_size(shape.n, 1024, panel_width);
  } else {
    gemm.depth =
        block_size(shape.k, shape.a.column == 1 && (shape.b.column != 1 || shape.n <= 64) ? 1024 : 256, 1);
    const int64_t most =
        shape.n * gemm.depth <= l2_block ? 4096 : l2_block / gemm.depth / panel_width * panel_width;
    gemm.width = block_size(shape.n, std::min<int64_t>(most, gemm.turns_result ? 128 : 4096), panel_width);
  }
  const bool small = !gemm.packs_a && !gemm.packs_b && !gemm.swaps_operands && shape.n % lanes == 0 &&
                     shape.k <= gemm.depth && shape.n <= gemm.width;
  gemm.form = small ? run_small : run_outer;
  gemm.scratch_bytes = small ? 0 : ScratchLayout(gemm).end * 4;
}

}  // namespace

void plan_for_sink(Gemm& gemm) {
  const GemmShape& shape = gemm.shape;
  gemm.form = run_into_sink;
  gemm.packs_a = should_pack_a(shape);
  gemm.packs_b = true;
  gemm.depth = shape.k;
  gemm.width = block_size(shape.n, l2_block / shape.k / panel_width * panel_width, panel_width);
  gemm.scratch_bytes = (ScratchLayout(gemm).sums + tile_rows * sink_width) * 4;
  gemm.nanoseconds = static_cast<int64_t>(outer_cycles(shape, false) / 3);
}

void plan_gemm(Gemm& gemm) {
  GemmShape& shape = gemm.shape;
  // The stride of a dim of size 1 means nothing, so it may as well be the convenient one.
  if (shape.n == 1) shape.b.column = 1;
  if (shape.m == 1) shape.a.row = 1;
  if (shape.k == 0) shape.a = shape.b = {0, 0};
  // A contiguous column is also a row, and rows fill vectors.
  gemm.swaps_operands = shape.n == 1 && shape.c_row == 1 && shape.m > 1;
  if (gemm.swaps_operands) shape = transposed(shape);

  const double straight = outer_cycles(shape, false);
  const double turned =
      shape.m > 1 && !gemm.swaps_operands ? outer_cycles(transposed(shape), true) : straight;
  const bool has_dots = shape.a.column == 1 && shape.b.row == 1 && shape.k >= lanes;
  const double best = std::min({straight, turned, has_dots ? dot_cycles(shape) : straight});
  gemm.nanoseconds = static_cast<int64_t>(std::min(best / 3, 1e15)) + 10;
  if (best < std::min(straight, turned)) return plan_dots(gemm);
  if (best < straight) {
    gemm.swaps_operands = gemm.turns_result = true;
    shape = transposed(shape);
  }
  plan_outer(gemm);
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(plan_gemm);
HWY_EXPORT(plan_for_sink);

Gemm::Gemm(const GemmShape& sizes) : shape(sizes) { HWY_DYNAMIC_DISPATCH(plan_gemm)(*this); }

Gemm Gemm::for_sink(const GemmShape& sizes) {
  Gemm gemm;
  gemm.shape = sizes;
  HWY_DYNAMIC_DISPATCH(plan_for_sink)(gemm);
  return gemm;
}

bool Gemm::suits_sink(const GemmShape& sizes) {
  return sizes.k > 0 && sizes.k <= 512 && sizes.b.column == 1 && !Gemm(sizes).swaps_operands;
}

}  // namespace spool::kernels
#endif
