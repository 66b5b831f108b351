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

/// B is read where it lies if it stays in L1, if too few rows of A would share the copy, or if each vector is
/// a cache line, at a stride that the processor follows.
bool should_pack_b(const GemmShape& shape, const GemmTuning& tuning) {
  const int64_t rest = shape.n % panel_width;
  if (shape.b.column != 1 || (!has_masked_access<Floats> && rest > 0 && rest < lanes)) return true;
  const bool streams = 4 * lanes == cache_line && shape.b.row % lanes == 0 &&
                       shape.b.row <= (shape.m > tuning.many_rows ? panel_width : tuning.followed_stride);
  return shape.m > tuning.sharing_tiles * tile_rows &&
         shape.k * shape.b.row > (streams ? l2_block : l1_block);
}
/// A transposed A takes a cache line for each step of the depth, and long strides crowd them into few sets.
bool should_pack_a(const GemmShape& shape, const GemmTuning& tuning) {
  return shape.a.row == 1 && 4 * shape.a.column > cache_line && shape.k * shape.a.column > l1_block &&
         shape.n > tuning.sharing_panels * panel_width;
}

/// A core starts two vector multiply-adds in a cycle, and each takes four, which a small tile has to wait.
double outer_cycles(const GemmShape& shape, const GemmTuning& tuning) {
  const int64_t vectors = divide_up(shape.n, lanes), sums = shape.m * vectors;
  const int64_t packing =
      shape.b.column == 1 ? 0 : vectors * tuning.packing_turned * (shape.b.row == 1 ? 1 : lanes);
  const int64_t half_cycles = std::max(sums, 8 * divide_up(shape.m, tile_rows)) + 2 * packing;
  return static_cast<double>(shape.k) * static_cast<double>(half_cycles) / 2 + static_cast<double>(sums);
}
double turned_cycles(const GemmShape& shape, const GemmTuning& tuning) {
  const int64_t turning = tuning.turning_start + tuning.turning * shape.m * divide_up(shape.n, lanes);
  return outer_cycles(transposed(shape), tuning) + static_cast<double>(turning);
}
double dot_cycles(const GemmShape& shape, const GemmTuning& tuning) {
  const int64_t step = shape.b.column % lanes == 0 ? tuning.dot_step : tuning.straddling_dot_step;
  return static_cast<double>(shape.m * divide_up(shape.n, 4)) *
         static_cast<double>(divide_up(shape.k, lanes) * step + tuning.dot_totals) / 4;
}

/// A block of B, of whole tiles of four columns, stays in L1.
void plan_dots(Gemm& gemm) {
  gemm.form = run_dots;
  gemm.depth = round_up(even_share(gemm.shape.k, l1_block / 4), lanes);
  gemm.width = l1_block / gemm.depth / 4 * 4;
}

void plan_outer(Gemm& gemm, const GemmTuning& tuning) {
  const GemmShape& shape = gemm.shape;
  gemm.packs_a = should_pack_a(shape, tuning);
  gemm.packs_b = gemm.kept_b_floats == 0 && should_pack_b(shape, tuning);
  const bool buffered = gemm.turns_result || gemm.feeds_sink;
  int64_t depth = shape.a.column == 1 && (shape.b.column != 1 || shape.n <= tuning.narrow) ? tuning.long_depth
                                                                                           : tuning.depth;
  int64_t width = buffered ? tuning.buffered_width : tuning.width;
  if (!gemm.packs_b && !gemm.b_in_panels && !buffered && shape.k * shape.n > l2_block) {
    // B comes from afar and is used once: a few long rows at a time are what the prefetcher follows.
    depth = tuning.distant_depth;
    width = tuning.distant_width;
  }
  gemm.depth = gemm.feeds_sink ? shape.k : even_share(shape.k, depth);
  // A large block pays where A is packed anew for each. With few rows, it only crowds out the next one.
  const int64_t block = gemm.packs_a ? l2_block : shape.m > tuning.few_rows ? tuning.block : tuning.block / 2;
  if (shape.n * gemm.depth > block)
    width = std::min(width, std::max<int64_t>(block / gemm.depth / panel_width, 1) * panel_width);
  gemm.width = round_up(even_share(shape.n, width), panel_width);
  // Only full tiles of several vectors fetch ahead, and there is no need if L2 holds it all.
  gemm.looks_ahead = !gemm.b_in_panels && shape.m > tile_rows && shape.n > lanes &&
                     gemm.depth * (gemm.width / panel_width) >= tuning.lookahead_steps &&
                     shape.m * (shape.n + shape.k) + shape.k * shape.n > l2_block;
  const bool small = !gemm.packs_a && !gemm.swaps_operands && !gemm.feeds_sink && !gemm.looks_ahead &&
                     shape.k <= gemm.depth && shape.n <= gemm.width;
  gemm.form = small ? run_small : run_outer;
  gemm.scratch_bytes = ScratchLayout(gemm).end * 4;
}

}  // namespace

void plan_gemm(Gemm& gemm, const GemmTuning& tuning) {
  GemmShape& shape = gemm.shape;
  drop_idle_strides(shape);
  // A contiguous column is also a row, and rows fill vectors.
  gemm.swaps_operands = shape.n == 1 && shape.c_row == 1 && shape.m > 1 && !gemm.feeds_sink;
  if (gemm.swaps_operands) shape = transposed(shape);

  const double straight = outer_cycles(shape, tuning);
  const bool may_turn = shape.m > 1 && !gemm.feeds_sink;
  const bool has_dots = shape.a.column == 1 && shape.b.row == 1 && shape.k >= lanes && !gemm.feeds_sink;
  const double turned = may_turn ? turned_cycles(shape, tuning) : straight;
  const double best = std::min({straight, turned, has_dots ? dot_cycles(shape, tuning) : straight});
  gemm.nanoseconds = static_cast<int64_t>(std::min(best / 3, 1e15)) + 10;  // At 3 GHz, and with the call.
  if (best < std::min(straight, turned)) return plan_dots(gemm);
  if (best < straight) {
    gemm.swaps_operands = gemm.turns_result = true;
    shape = transposed(shape);
  }
  plan_outer(gemm, tuning);
}

/// One or two rows need tiles that are wider than a panel, and so get plain rows of B.
void plan_for_kept_b(Gemm& gemm) {
  GemmShape& shape = gemm.shape;
  const int64_t columns = round_up(shape.n, std::max<int64_t>(panel_width, 16));
  shape.b = {columns, 1};
  gemm.nanoseconds = static_cast<int64_t>(outer_cycles(shape, gemm_tuning) / 3) + 10;
  gemm.kept_b_floats = shape.k * columns;
  gemm.b_in_panels = shape.m > 2;
  if (gemm.b_in_panels) shape.b = {panel_width, shape.k};
  plan_outer(gemm, gemm_tuning);
}

void lay_out_kept_b(const Gemm& gemm, const float* from, MatrixStrides strides, float* to) {
  const GemmShape& shape = gemm.shape;
  if (gemm.b_in_panels) return pack_panels<panel_width>(from, strides, shape.k, shape.n, to);
  for (int64_t j = 0; j < shape.n; j += lanes)
    pack_vector(from + j * strides.column, strides, shape.k, std::min(lanes, shape.n - j), to + j,
                shape.b.row);
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(plan_gemm);
HWY_EXPORT(plan_for_kept_b);
HWY_EXPORT(lay_out_kept_b);

Gemm::Gemm(const GemmShape& sizes, const GemmTuning& tuning) : shape(sizes) {
  HWY_DYNAMIC_DISPATCH(plan_gemm)(*this, tuning);
}

Gemm Gemm::for_sink(const GemmShape& sizes) {
  Gemm gemm;
  gemm.shape = sizes;
  gemm.feeds_sink = true;
  HWY_DYNAMIC_DISPATCH(plan_gemm)(gemm, gemm_tuning);
  return gemm;
}

Gemm Gemm::for_kept_b(const GemmShape& sizes) {
  Gemm gemm;
  gemm.shape = sizes;
  HWY_DYNAMIC_DISPATCH(plan_for_kept_b)(gemm);
  return gemm;
}

void Gemm::lay_out_b(const float* from, MatrixStrides strides, float* to) const {
  HWY_DYNAMIC_DISPATCH(lay_out_kept_b)(*this, from, strides, to);
}

bool Gemm::suits_sink(const GemmShape& sizes) {
  // A sink takes finished sums, so all of the depth is one block, of up to twice the usual size.
  if (sizes.k == 0 || sizes.k > 2 * gemm_tuning.depth) return false;
  const int64_t storing = sizes.m * sizes.n / 8;  // In nanoseconds, to write C and read it again.
  return for_sink(sizes).nanoseconds <= Gemm(sizes).nanoseconds + storing;
}

}  // namespace spool::kernels
#endif
