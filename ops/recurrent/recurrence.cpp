// The CPU kernels of the recurrence: at each step one product, and one pass over the gates.
#include "ops/recurrent/recurrence.hpp"

#include <algorithm>

#include "core/internal/parallel.hpp"
#include "ops/internal/kernels/gemm.hpp"
#include "ops/recurrent/kernels/cells.hpp"

namespace spool::detail {
namespace {

/// The sizes of either op, whose first two inputs have them.
struct Sequence {
  explicit Sequence(const Call& call)
      : attrs(call.attrs.as<RecurrentAttrs>()),
        steps(call.in(0).shape[0]),
        batch(call.in(0).shape[1]),
        hidden(call.in(1).shape[1]),
        gates(call.in(1).shape[0]),
        kept(kept_by(attrs.cell) * hidden) {}

  bool has_c() const { return attrs.cell == Cell::lstm; }
  /// The step that comes `i`th in the forward pass.
  int64_t step(int64_t i) const { return attrs.reverse != 0 ? steps - 1 - i : i; }
  int64_t in_output(int64_t t, int64_t row) const {
    return (attrs.time_dim == 0 ? t * batch + row : row * steps + t) * hidden;
  }
  /// Starts a state, or its gradient, from an input that may be absent.
  float* start(const float* given, float* state) const {
    given != nullptr ? std::copy_n(given, batch * hidden, state) : std::fill_n(state, batch * hidden, 0.0F);
    return state;
  }

  RecurrentAttrs attrs;
  int64_t steps;
  int64_t batch;
  int64_t hidden;
  int64_t gates;  ///< In floats for a row, as is the next.
  int64_t kept;
};

/// Null stays null.
template <class T>
T* moved_by(T* array, int64_t offset) {
  return array != nullptr ? array + offset : nullptr;
}

/// One step's product and gates. The workers meet after each.
struct StepWork {
  StepWork(const Sequence& sequence, const kernels::Gemm& product)
      : gemm(product),
        cell(kernels::cell_kernels()[static_cast<size_t>(sequence.attrs.cell)]),
        workers(workers_for(product.nanoseconds)) {}

  int64_t scratch_bytes() const { return workers * gemm.scratch_bytes; }
  void multiply(const kernels::GemmOperands& operands, void* scratch) const {
    parallel_for(workers, workers, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t part = begin; part < end; ++part)
        gemm.run(operands, static_cast<std::byte*>(scratch) + worker * gemm.scratch_bytes, part, workers);
    });
  }
  template <class Body>
  void each_row(int64_t batch, const Body& body) const {
    parallel_for(workers, batch, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) body(row);
    });
  }

  kernels::Gemm gemm;
  kernels::CellKernels cell;
  int workers;
};

void check_recurrence(const Call& call, ResultTypes& results) {
  const Sequence s(call);
  results.add(Shape{s.batch, s.hidden}.inserted(s.attrs.time_dim, s.steps), DType::f32);
  results.add(s.attrs.keeps != 0 ? Shape{s.steps, s.batch, s.kept} : Shape{0}, DType::f32);
  results.add({s.batch, s.hidden}, DType::f32);
  if (s.has_c()) results.add({s.batch, s.hidden}, DType::f32);
}

constexpr int64_t floats_in_line = 16;

void turn_weights(const float* from, float* to, const Sequence& s, int64_t stride) {
  for (int64_t first = 0; first < s.gates; first += floats_in_line) {
    const int64_t end = std::min(first + floats_in_line, s.gates);
    for (int64_t unit = 0; unit < s.hidden; ++unit) {
      for (int64_t gate = first; gate < end; ++gate) to[unit * stride + gate] = from[gate * s.hidden + unit];
    }
  }
}

void choose_recurrence(const Call& call, Kernel& kernel) {
  const Sequence s(call);
  // An odd number of cache lines, so that the rows spread over the cache's sets.
  const int64_t stride = ((s.gates + floats_in_line - 1) / floats_in_line | 1) * floats_in_line;
  const kernels::Gemm as_given({s.batch, s.gates, s.hidden, {s.hidden, 1}, {1, s.hidden}, stride});
  const kernels::Gemm turned({s.batch, s.gates, s.hidden, {s.hidden, 1}, {stride, 1}, stride});
  // Turning the weights once takes about a nanosecond each, which enough steps repay.
  const bool turns = s.steps * (as_given.nanoseconds - turned.nanoseconds) > s.gates * s.hidden;
  const StepWork work(s, turns ? turned : as_given);
  kernel.scratch_bytes = work.scratch_bytes() + (s.batch + (turns ? s.hidden : 0)) * stride * 4;
  kernel.multiply_adds = s.steps * s.batch * s.gates * s.hidden;
  kernel.set([=](const Buffers& b) {
    float* sums = static_cast<float*>(b.scratch) + work.scratch_bytes() / 4;
    float* turned_weights = sums + s.batch * stride;
    if (turns) turn_weights(b.in<float>(1), turned_weights, s, stride);
    float* h = s.start(b.in<float>(3), b.out<float>(2));
    float* c = s.has_c() ? s.start(b.in<float>(4), b.out<float>(3)) : nullptr;
    float* all_kept = s.attrs.keeps != 0 ? b.out<float>(1) : nullptr;
    const bool* live = b.in<bool>(5);
    const kernels::GemmOperands operands{
        .a = h, .b = turns ? turned_weights : b.in<float>(1), .c = sums, .column_bias = b.in<float>(2)};
    for (int64_t i = 0; i < s.steps; ++i) {
      work.multiply(operands, b.scratch);
      work.each_row(s.batch, [&](int64_t row) {
        const int64_t t = s.step(i), place = t * s.batch + row;
        float *output = b.out<float>(0) + s.in_output(t, row), *kept = moved_by(all_kept, place * s.kept);
        if (live == nullptr || live[place]) {
          return work.cell.forward({b.in<float>(0) + place * s.gates, sums + row * stride, h + row * s.hidden,
                                    moved_by(c, row * s.hidden), output, kept},
                                   s.hidden);
        }
        std::fill_n(output, s.hidden, 0.0F);
        if (kept != nullptr) std::fill_n(kept, s.kept, 0.0F);
      });
    }
  });
}

void check_recurrence_backward(const Call& call, ResultTypes& results) {
  const Sequence s(call);
  const Shape share{s.steps, s.batch, s.gates}, state{s.batch, s.hidden};
  results.add(share, DType::f32);
  results.add(state, DType::f32);
  if (s.gates > s.hidden) results.add(s.has_c() ? state : share, DType::f32);
}

void choose_recurrence_backward(const Call& call, Kernel& kernel) {
  const Sequence s(call);
  const StepWork work(s, kernels::Gemm({s.batch, s.hidden, s.gates, {s.gates, 1}, {s.hidden, 1}, s.hidden}));
  kernel.scratch_bytes = work.scratch_bytes();
  kernel.multiply_adds = s.steps * s.batch * s.gates * s.hidden;
  kernel.set([=](const Buffers& b) {
    float* dh = s.start(b.in<float>(3), b.out<float>(1));
    float* dc = s.has_c() ? s.start(b.in<float>(4), b.out<float>(2)) : nullptr;
    float *of_input = b.out<float>(0), *of_state = b.out<float>(s.attrs.cell == Cell::gru ? 2 : 0);
    const bool* live = b.in<bool>(5);
    for (int64_t i = s.steps - 1; i >= 0; --i) {
      const int64_t t = s.step(i);
      work.each_row(s.batch, [&](int64_t row) {
        const int64_t place = t * s.batch + row;
        if (live == nullptr || live[place]) {
          return work.cell.backward(
              {b.in<float>(0) + place * s.kept, moved_by(b.in<float>(2), s.in_output(t, row)),
               dh + row * s.hidden, moved_by(dc, row * s.hidden), of_input + place * s.gates,
               of_state + place * s.gates},
              s.hidden);
        }
        for (float* share : {of_input, of_state}) std::fill_n(share + place * s.gates, s.gates, 0.0F);
      });
      work.multiply({.a = of_state + t * s.batch * s.gates, .b = b.in<float>(1), .c = dh, .addend = dh},
                    b.scratch);
    }
  });
}

const OpRegistration recurrence_ops{&recurrence_op, &recurrence_backward_op};

}  // namespace

constexpr Op recurrence_op{.name = "recurrence",
                           .check = check_recurrence,
                           .choose = choose_recurrence,
                           .decompose = unroll_recurrence};
constexpr Op recurrence_backward_op{.name = "recurrence_backward",
                                    .check = check_recurrence_backward,
                                    .choose = choose_recurrence_backward,
                                    .decompose = unroll_recurrence_backward};

}  // namespace spool::detail
