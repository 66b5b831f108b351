#include "ops/recurrent/kernels/cells.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/recurrent/kernels/cells.cpp"
#include <hwy/foreach_target.h>

#include "ops/elementwise/kernels/math-inl.hpp"
#include "ops/internal/kernels/sizes.hpp"
#include "ops/simd/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

using Units = Piece<float>;
using Values = Vector<float>;
constexpr Lanes<float> floats;

/// Stores the values in vectors of `hidden` elements that follow each other.
template <class... Value>
HWY_INLINE void store_each(Units units, float* to, int64_t hidden, Value... values) {
  if (to != nullptr) ((units.store(values, to), to += hidden), ...);
}

/// These units' share of a row of `parts` vectors. The processor cannot follow so many interleaved runs
/// itself.
HWY_INLINE void fetch_share(Units units, const float* row, int64_t parts) {
  if (row == nullptr) return;
  constexpr int64_t per_line = cache_line / 4;
  for (int64_t at = 0; at < parts * width<float>; at += per_line)
    prefetch_line<Prefetch::to_second_level>(row + parts * units.offset + at);
}

HWY_INLINE Values gate_sum(Units units, const CellForward& row, int64_t first) {
  return hn::Add(units.load(row.from_input + first), units.load(row.from_state + first));
}
HWY_INLINE void set_h(Units units, const CellForward& row, Values h) {
  units.store(h, row.h);
  units.store(h, row.output);
}

HWY_INLINE Values gradient_of_h(Units units, const CellBackward& row) {
  return hn::Add(units.load(row.h), units.load_or(row.output, 0));
}
HWY_INLINE Values through_sigmoid(Values y, Values dy) {
  return hn::Mul(dy, hn::Mul(y, hn::Sub(repeated(1.0F), y)));
}
HWY_INLINE Values through_tanh(Values y, Values dy) {
  return hn::Mul(dy, hn::NegMulAdd(y, y, repeated(1.0F)));
}

void lstm_forward(CellForward row, int64_t hidden) {
  Run<float>{0, hidden}.each([&](Units units) SPOOL_INLINE_LAMBDA {
    const auto i = sigmoid(floats, gate_sum(units, row, 0)),
               f = sigmoid(floats, gate_sum(units, row, hidden));
    const auto g = tanh(floats, gate_sum(units, row, 2 * hidden));
    const auto o = sigmoid(floats, gate_sum(units, row, 3 * hidden));
    const auto c_before = units.load(row.c), c = hn::MulAdd(f, c_before, hn::Mul(i, g));
    store_each(units, row.kept, hidden, units.load(row.h), c_before, i, f, g, o);
    fetch_share(units, row.next_kept, 6);
    units.store(c, row.c);
    units.store(o, row.h);
  });
  // Apart, since one chain through both would be too long for the core to overlap with the next.
  Run<float>{0, hidden}.each([&](Units units) SPOOL_INLINE_LAMBDA {
    set_h(units, row, hn::Mul(units.load(row.h), tanh(floats, units.load(row.c))));
  });
}

void lstm_backward(CellBackward row, int64_t hidden) {
  Run<float>{0, hidden}.each([&](Units units) SPOOL_INLINE_LAMBDA {
    fetch_share(units, row.next_kept, 6);
    const auto c_before = units.load(row.kept + hidden);
    const auto i = units.load(row.kept + 2 * hidden), f = units.load(row.kept + 3 * hidden);
    const auto g = units.load(row.kept + 4 * hidden), o = units.load(row.kept + 5 * hidden);
    const auto shown = tanh(floats, hn::MulAdd(f, c_before, hn::Mul(i, g)));
    const auto dh = gradient_of_h(units, row);
    const auto dc = hn::Add(units.load(row.c), through_tanh(shown, hn::Mul(dh, o)));
    store_each(units, row.from_input, hidden, through_sigmoid(i, hn::Mul(dc, g)),
               through_sigmoid(f, hn::Mul(dc, c_before)), through_tanh(g, hn::Mul(dc, i)),
               through_sigmoid(o, hn::Mul(dh, shown)));
    units.store(hn::Mul(dc, f), row.c);
    units.store(hn::Zero(floats), row.h);
  });
}

void gru_forward(CellForward row, int64_t hidden) {
  Run<float>{0, hidden}.each([&](Units units) SPOOL_INLINE_LAMBDA {
    const auto r = sigmoid(floats, gate_sum(units, row, 0)),
               z = sigmoid(floats, gate_sum(units, row, hidden));
    const auto own = units.load(row.from_state + 2 * hidden), h = units.load(row.h);
    const auto n = tanh(floats, hn::MulAdd(r, own, units.load(row.from_input + 2 * hidden)));
    store_each(units, row.kept, hidden, h, r, z, n, own);
    fetch_share(units, row.next_kept, 5);
    set_h(units, row, hn::MulAdd(z, h, hn::Mul(hn::Sub(repeated(1.0F), z), n)));
  });
}

void gru_backward(CellBackward row, int64_t hidden) {
  Run<float>{0, hidden}.each([&](Units units) SPOOL_INLINE_LAMBDA {
    fetch_share(units, row.next_kept, 5);
    const auto r = units.load(row.kept + hidden), z = units.load(row.kept + 2 * hidden);
    const auto n = units.load(row.kept + 3 * hidden), dh = gradient_of_h(units, row);
    const auto dn = through_tanh(n, hn::Mul(dh, hn::Sub(repeated(1.0F), z)));
    const auto dr = through_sigmoid(r, hn::Mul(dn, units.load(row.kept + 4 * hidden)));
    const auto dz = through_sigmoid(z, hn::Mul(dh, hn::Sub(units.load(row.kept), n)));
    store_each(units, row.from_input, hidden, dr, dz, dn);
    store_each(units, row.from_state, hidden, dr, dz, hn::Mul(dn, r));
    units.store(hn::Mul(dh, z), row.h);
  });
}

template <bool Relu>
void plain_forward(CellForward row, int64_t hidden) {
  Run<float>{0, hidden}.each([&](Units units) SPOOL_INLINE_LAMBDA {
    const auto sum = gate_sum(units, row, 0);
    const auto h = Relu ? at_least(sum, hn::Zero(floats)) : tanh(floats, sum);
    store_each(units, row.kept, hidden, units.load(row.h), h);
    set_h(units, row, h);
  });
}

template <bool Relu>
void plain_backward(CellBackward row, int64_t hidden) {
  Run<float>{0, hidden}.each([&](Units units) SPOOL_INLINE_LAMBDA {
    const auto h = units.load(row.kept + hidden), dh = gradient_of_h(units, row);
    units.store(Relu ? hn::IfThenElseZero(hn::Gt(h, hn::Zero(floats)), dh) : through_tanh(h, dh),
                row.from_input);
    units.store(hn::Zero(floats), row.h);
  });
}

}  // namespace

const CellKernels* cell_table() {
  static constexpr CellKernels table[] = {{lstm_forward, lstm_backward},
                                          {gru_forward, gru_backward},
                                          {plain_forward<false>, plain_backward<false>},
                                          {plain_forward<true>, plain_backward<true>}};
  return table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(cell_table);
const CellKernels* cell_kernels() { return HWY_DYNAMIC_DISPATCH(cell_table)(); }
}  // namespace spool::kernels
#endif
