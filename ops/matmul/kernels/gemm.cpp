// Plans the f32 product: which form suits a shape, and in what blocks.
#include "ops/internal/kernels/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/matmul/kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "ops/matmul/kernels/gemm_forms-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

GemmShape transposed(const GemmShape& shape) {
  return {shape.n,    shape.m, shape.k, {shape.b.column, shape.b.row}, {shape.a.column, shape.a.row},
          shape.c_row};
}

/// The stride of a dim of size 1 means nothing, so it may as well be the convenient one.
void drop_idle_strides(GemmShape& shape) {
  if (shape.n == 1) shape.b.column = 1;
  if (shape.m == 1) shape.a.row = 1;
  if (shape.k == 0) shape.a = shape.b = {0, 0};
}

/// Even blocks of at most `most`, which is a multiple of `unit`.
HWY_INLINE int64_t block_size(int64_t size, int64_t most, int64_t unit) {
  return round_up(size <= most ? std::max<int64_t>(size, 1) : divide_up(size, divide_up(size, most)), unit);
}

/// B is read where it lies if it stays in L1, if too few rows of A would share the copy, or if each vector is
/// a cache line, at a stride that the processor follows.
bool should_pack_b(const GemmShape& shape) {
  const int64_t rest = shape.n % panel_width;
  if (shape.b.column != 1 || (!has_masked_access<Floats> && rest > 0 && rest < lanes)) return true;
  const bool streams = lanes == 16 && shape.b.row % lanes == 0 && shape.b.row <= 256;
  return shape.m > 4 * tile_rows && shape.k * shape.b.row > (streams ? l2_block : l1_block + l1_block / 2);
}
/// A transposed A takes a cache line for each step of the depth, and long strides crowd them into few sets.
bool is_scattered_a(const GemmShape& shape) {
  return shape.a.row == 1 && shape.a.column > 16 && shape.k * shape.a.column > l1_block;
}
bool should_pack_a(const GemmShape& shape) { return is_scattered_a(shape) && shape.n > 2 * panel_width; }

/// Estimates in cycles, of a core that does two vector multiply-adds in each. The constants are fitted to
/// timings of all three forms on two thousand shapes.
double outer_cycles(const GemmShape& shape, bool turns_result) {
  const auto k = static_cast<double>(shape.k),
             tile_lines = static_cast<double>(divide_up(shape.m, tile_rows));
  const double rows = static_cast<double>(shape.m) / std::max(tile_lines, 1.0);
  const bool packs_b = should_pack_b(shape);
  const int64_t vectors = divide_up(shape.n, lanes), widest = packs_b ? tile_vectors : widest_tile(shape.m);
  const auto tile = [&](int64_t width) {
    const auto v = static_cast<double>(width);
    return width == 0 ? 0 : k * std::max({0.5 * rows * v, 0.6 * (rows + v), 4.0}) + rows * v + 20;
  };
  const int64_t whole = vectors / widest;
  double cycles = tile_lines * (static_cast<double>(whole) * tile(widest) + tile(vectors - whole * widest));
  const double packing = shape.b.column == 1 ? 2 : shape.b.row == 1 ? 4.25 : 2.0 * lanes;
  if (packs_b) cycles += k * static_cast<double>(vectors) * packing;
  if (is_scattered_a(shape)) cycles += k * static_cast<double>(shape.m) * 0.5;
  return turns_result ? cycles + 7 * static_cast<double>(shape.n * divide_up(shape.m, lanes)) + 135 : cycles;
}
double dot_cycles(const GemmShape& shape) {
  // This form has few multiply-adds to a load, so it feels loads from L2, and those that straddle two lines.
  const bool straddles = shape.b.column % lanes != 0, fits_l1 = (shape.m + shape.n) * shape.k <= 2 * l1_block;
  const double step = (shape.m == 1 ? 4
                       : fits_l1    ? 2
                                    : 2.6) *
                      (!straddles              ? 1
                       : fits_l1 || lanes < 16 ? 1.2
                                               : 1.8);
  const double steps = static_cast<double>(divide_up(shape.k, lanes)) * step;
  return static_cast<double>(shape.m * divide_up(shape.n, 4)) * (steps + (shape.k % lanes == 0 ? 8 : 11));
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
  if (!gemm.packs_b && !gemm.turns_result && !gemm.feeds_sink && shape.k * shape.n > l2_block) {
    // B comes from afar and is used once: a few long rows at a time are what the prefetcher follows.
    gemm.depth = block_size(shape.k, 32, 1);
    gemm.width = block_size(shape.n, 1024, panel_width);
  } else {
    const bool deep = shape.a.column == 1 && (shape.b.column != 1 || shape.n <= 64);
    gemm.depth = gemm.feeds_sink ? shape.k : block_size(shape.k, deep ? 1024 : 256, 1);
    const int64_t widest = gemm.turns_result ? 128 : gemm.feeds_sink ? 1024 : 4096;
    // A large block pays where A is packed anew for each. With few rows, it only crowds out the next one.
    const int64_t block = gemm.packs_a ? l2_block : shape.m > 64 ? 65536 : 32768;
    const int64_t fitting = std::max<int64_t>(block / gemm.depth / panel_width, 1) * panel_width;
    gemm.width =
        block_size(shape.n, shape.n * gemm.depth <= block ? widest : std::min(fitting, widest), panel_width);
  }
  // Planning the lookahead for each row of tiles pays only if the row is long, and L2 cannot hold it all.
  const int64_t row_steps = gemm.depth * (gemm.width / panel_width);
  gemm.looks_ahead = shape.m > tile_rows && shape.n > lanes && row_steps >= 128 &&
                     shape.m * (shape.n + shape.k) + shape.k * shape.n > l2_block;
  const bool small = !gemm.packs_a && !gemm.swaps_operands && !gemm.feeds_sink && !gemm.looks_ahead &&
                     shape.k <= gemm.depth && shape.n <= gemm.width;
  gemm.form = small ? run_small : run_outer;
  gemm.scratch_bytes = ScratchLayout(gemm).end * 4;
}

}  // namespace

void plan_for_sink(Gemm& gemm) {
  drop_idle_strides(gemm.shape);
  gemm.feeds_sink = true;
  gemm.nanoseconds = static_cast<int64_t>(outer_cycles(gemm.shape, false) / 3);
  plan_outer(gemm);
}

void plan_gemm(Gemm& gemm) {
  GemmShape& shape = gemm.shape;
  drop_idle_strides(shape);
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
  if (sizes.k == 0 || sizes.k > 512) return false;
  const int64_t storing = sizes.m * sizes.n / 8;
  return for_sink(sizes).nanoseconds <= Gemm(sizes).nanoseconds + storing;
}

}  // namespace spool::kernels
#endif
