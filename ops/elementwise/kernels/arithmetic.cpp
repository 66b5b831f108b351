// Vector code for arithmetic, comparisons, choices and the ReLU family.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/kernels/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "ops/elementwise/kernels/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

using Floats = ElementTag<float>;
using Words = hn::RebindToSigned<Floats>;
using WordBytes = hn::Rebind<uint8_t, Floats>;

template <class Relation>
HWY_FLATTEN void compare_f32(void* out, const void* const* in, int64_t count, const double* /*parameters*/) {
  const Floats d;
  const auto holds = [&](auto a, auto b) HWY_ATTR {
    const auto mask = hn::RebindMask(Words(), Relation()(a, b));
    return hn::DemoteTo(WordBytes(), hn::IfThenElseZero(mask, hn::Set(Words(), 1)));
  };
  const auto* a = static_cast<const float*>(in[0]);
  const auto* b = static_cast<const float*>(in[1]);
  auto* result = static_cast<uint8_t*>(out);
  int64_t i = 0;
  for (; i + lanes_of<Floats> <= count; i += lanes_of<Floats>) {
    hn::StoreU(holds(hn::LoadU(d, a + i), hn::LoadU(d, b + i)), WordBytes(), result + i);
  }
  if (const int64_t rest = count - i; rest > 0) {
    store_first(holds(load_first(d, a + i, rest), load_first(d, b + i, rest)), WordBytes(), result + i, rest);
  }
}

template <class Relation>
constexpr Blocks comparison(Relation /*relation*/) {
  return {.f32 = compare_f32<Relation>};
}

void where_f32(void* out, const void* const* in, int64_t count, const double* /*parameters*/) {
  const Floats d;
  const auto* condition = static_cast<const uint8_t*>(in[0]);
  const auto* a = static_cast<const float*>(in[1]);
  const auto* b = static_cast<const float*>(in[2]);
  auto* result = static_cast<float*>(out);
  int64_t i = 0;
  for (; i + lanes_of<Floats> <= count; i += lanes_of<Floats>) {
    const auto unset = hn::PromoteTo(Words(), hn::LoadU(WordBytes(), condition + i)) == hn::Zero(Words());
    const auto chosen = hn::IfThenElse(hn::RebindMask(d, unset), hn::LoadU(d, b + i), hn::LoadU(d, a + i));
    hn::StoreU(chosen, d, result + i);
  }
  for (; i < count; ++i) result[i] = condition[i] != 0 ? a[i] : b[i];
}

constexpr Blocks clamp_blocks() {
  const auto clamp = [](auto, auto x, auto low, auto high)
                         HWY_ATTR { return at_most(at_least(x, low), high); };
  const auto clamp_codes = [](auto, auto x, auto low, auto high) HWY_ATTR { return hn::Clamp(x, low, high); };
  Blocks blocks = floats<1, 0, 1>(clamp);
  blocks.i8 = formula_block<int8_t, decltype(clamp_codes), 1, 0, 1>;
  return blocks;
}

}  // namespace

const ArithmeticBlocks& arithmetic_table() {
  static constexpr ArithmeticBlocks table{
      .add = floats<2>([](auto, auto a, auto b) HWY_ATTR { return a + b; }),
      .sub = floats<2>([](auto, auto a, auto b) HWY_ATTR { return a - b; }),
      .mul = floats<2>([](auto, auto a, auto b) HWY_ATTR { return a * b; }),
      .div = floats<2>([](auto, auto a, auto b) HWY_ATTR { return a / b; }),
      .affine =
          floats<1, 0, 1>([](auto, auto x, auto factor, auto shift) HWY_ATTR { return x * factor + shift; }),
      .div_number = floats<1, 0>([](auto, auto x, auto divisor) HWY_ATTR { return x / divisor; }),
      .reciprocal = floats<1, 0>([](auto, auto x, auto dividend) HWY_ATTR { return dividend / x; }),
      .lerp = floats<3>([](auto d, auto start, auto end, auto weight) HWY_ATTR {
        const auto near_start = hn::Abs(weight) < splat(d, 0.5);
        const auto step = hn::IfThenElse(near_start, weight, weight - splat(d, 1));
        return hn::MulAdd(step, end - start, hn::IfThenElse(near_start, start, end));
      }),
      .maximum = floats<2>([](auto, auto a, auto b)
                               HWY_ATTR { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }),
      .minimum = floats<2>([](auto, auto a, auto b)
                               HWY_ATTR { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }),
      .clamp = clamp_blocks(),
      .abs = floats<1>([](auto, auto x) HWY_ATTR { return hn::Abs(x); }),
      .sign = floats<1>([](auto d, auto x) HWY_ATTR {
        return hn::IfThenElseZero(hn::Abs(x) > hn::Zero(d), hn::CopySignToAbs(splat(d, 1), x));
      }),
      .floor = floats<1>([](auto d, auto x) HWY_ATTR { return round_down(d, x); }),
      .round = floats<1>([](auto d, auto x) HWY_ATTR { return round_to_even(d, x); }),
      .lt = comparison([](auto a, auto b) HWY_ATTR { return a < b; }),
      .le = comparison([](auto a, auto b) HWY_ATTR { return a <= b; }),
      .eq = comparison([](auto a, auto b) HWY_ATTR { return a == b; }),
      .ne = comparison([](auto a, auto b) HWY_ATTR { return hn::Not(a == b); }),
      .where = {.f32 = where_f32},
      .relu = floats<1>([](auto d, auto x) HWY_ATTR { return at_least(x, hn::Zero(d)); }),
      .relu_backward = floats<2>([](auto d, auto x, auto dout)
                                     HWY_ATTR { return hn::IfThenElseZero(x > hn::Zero(d), dout); }),
      .leaky_relu =
          floats<1, 0>([](auto d, auto x, auto slope) HWY_ATTR { return if_positive(d, x, x, slope * x); }),
      .leaky_relu_backward = floats<2, 0>([](auto d, auto x, auto dout, auto slope)
                                              HWY_ATTR { return if_positive(d, x, dout, slope * dout); }),
      .hardtanh_backward = floats<2, 0, 1>([](auto, auto x, auto dout, auto low, auto high) HWY_ATTR {
        return hn::IfThenElseZero(hn::And(x > low, x < high), dout);
      }),
      .prelu = floats<2>([](auto d, auto x, auto slope) HWY_ATTR { return if_positive(d, x, x, slope * x); }),
      .prelu_backward = floats<3>([](auto d, auto x, auto slope, auto dout)
                                      HWY_ATTR { return if_positive(d, x, dout, slope * dout); }),
      .prelu_slopes_backward = floats<3>([](auto d, auto x, auto a, auto b)
                                             HWY_ATTR { return hn::IfThenZeroElse(x > hn::Zero(d), a * b); }),
  };
  return table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(arithmetic_table);
const ArithmeticBlocks& arithmetic_blocks() { return HWY_DYNAMIC_DISPATCH(arithmetic_table)(); }
}  // namespace spool::kernels
#endif
