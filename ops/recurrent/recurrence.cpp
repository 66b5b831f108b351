// The CPU kernels of the recurrence. Each step is one product and one pass over the gates. The products with
// x and for the weights' gradients cover a stretch of steps at once, whose gates so never leave the cache.
#include "ops/recurrent/recurrence.hpp"

#include <algorithm>

#include "core/internal/parallel.hpp"
#include "ops/internal/kernels/gemm.hpp"
#include "ops/recurrent/kernels/cells.hpp"

namespace spool::detail {
namespace {

using kernels::Gemm;
using kernels::GemmOperands;
using kernels::GemmShape;

constexpr int64_t floats_in_line = 16;

/// Steps that follow each other, from `first` on.
struct Stretch {
  int64_t first;
  int64_t steps;
};

/// The sizes of either op, whose first three inputs have them.
struct Sequence {
  explicit Sequence(const Call& call)
      : attrs(call.attrs.as<RecurrentAttrs>()),
        steps(call.in(0).shape[0]),
        batch(call.in(0).shape[1]),
        inputs(call.in(1).shape[1]),
        hidden(call.in(2).shape[1]),
        gates(call.in(2).shape[0]),
        kept(kept_by(attrs.cell) * hidden),
        stride(((gates + floats_in_line - 1) / floats_in_line | 1) * floats_in_line) {
    // Each stretch passes over the weights or their gradients, so larger ones need more rows to repay that.
    const int64_t rows = std::clamp<int64_t>(gates * (inputs + hidden) / 1024, 64, 1024);
    stretch = std::clamp<int64_t>(rows / std::max<int64_t>(batch, 1), 1, steps);
  }

  bool has_c() const { return attrs.cell == Cell::lstm; }
  bool has_two_shares() const { return attrs.cell == Cell::gru; }
  /// What follows `done` steps of a pass.
  Stretch stretch_after(int64_t done, bool descends) const {
    const int64_t count = std::min(stretch, steps - done);
    return {descends ? steps - done - count : done, count};
  }
  /// Of a whole stretch, and of the last.
  std::array<int64_t, 2> stretch_rows() const {
    return {stretch * batch, ((steps - 1) % stretch + 1) * batch};
  }
  int64_t in_output(int64_t t, int64_t row) const {
    return (attrs.time_dim == 0 ? t * batch + row : row * steps + t) * hidden;
  }
  /// What a row keeps for the step after `t`; null after the last.
  const float* kept_after(const float* all, int64_t t, int64_t row, bool descends) const {
    const int64_t next = descends ? t - 1 : t + 1;
    return all != nullptr && next >= 0 && next < steps ? all + (next * batch + row) * kept : nullptr;
  }
  /// Starts a state, or its gradient, from an input that may be absent.
  float* start(const float* given, float* state) const {
    given != nullptr ? std::copy_n(given, batch * hidden, state) : std::fill_n(state, batch * hidden, 0.0F);
    return state;
  }

  GemmShape from_x(int64_t rows) const { return {rows, gates, inputs, {inputs, 1}, {1, inputs}, stride}; }
  /// Gradients of gates times a weight of so many columns.
  GemmShape through_weight(int64_t rows, int64_t columns) const {
    return {rows, columns, gates, {stride, 1}, {columns, 1}, columns};
  }
  GemmShape for_weight(int64_t rows, int64_t columns, int64_t factor_stride) const {
    return {gates, columns, rows, {1, stride}, {factor_stride, 1}, columns};
  }
  /// With a single 1 as the left factor.
  GemmShape for_bias(int64_t rows) const { return {1, gates, rows, {0, 0}, {stride, 1}, gates}; }

  RecurrentAttrs attrs;
  int64_t steps;
  int64_t batch;
  int64_t inputs;
  int64_t hidden;
  int64_t gates;  ///< In floats for a row, as are the next two.
  int64_t kept;
  int64_t stride;   ///< Of gates in scratch: an odd number of cache lines, which spreads them over the sets.
  int64_t stretch;  ///< In steps.
};

/// Null stays null.
template <class T>
T* moved_by(T* array, int64_t offset) {
  return array != nullptr ? array + offset : nullptr;
}

/// With a copy of the weights, if enough steps repay the third of a nanosecond that each takes.
Gemm plan_step(const Sequence& s, const GemmShape& shape) {
  const Gemm as_given(shape), copied = Gemm::for_kept_b(shape);
  // Even where the form stays, a copy in panels saves about a tenth.
  const int64_t saved =
      as_given.nanoseconds - copied.nanoseconds + (copied.b_in_panels ? as_given.nanoseconds / 10 : 0);
  return s.steps * saved > s.gates * s.hidden / 3 ? copied : as_given;
}

/// Shares products and rows among workers, who meet after each. Their scratch comes first,
/// and then any copy of the step's weights.
class Crew {
 public:
  Crew(const Sequence& s, const GemmShape& step_shape)
      : cell(kernels::cell_kernels()[static_cast<size_t>(s.attrs.cell)]),
        step_(plan_step(s, step_shape)),
        step_workers_(workers_for(step_.nanoseconds)) {
    prepare_for(step_);
  }
  void prepare_for(const Gemm& gemm) {
    workers_ = std::max({workers_, step_workers_, workers_for(gemm.nanoseconds)});
    bytes_each_ = std::max(bytes_each_, gemm.scratch_bytes);
  }
  int64_t scratch_bytes() const { return workers_ * bytes_each_ + step_.kept_b_floats * 4; }
  float* after_scratch(const Buffers& b) const {
    return static_cast<float*>(b.scratch) + scratch_bytes() / 4;
  }

  /// Once a pass: the right factor for multiply_step().
  const float* step_weights(const Buffers& b, kernels::MatrixStrides strides) const {
    if (step_.kept_b_floats == 0) return b.in<float>(2);
    float* copy = after_scratch(b) - step_.kept_b_floats;
    step_.lay_out_b(b.in<float>(2), strides, copy);
    return copy;
  }
  void multiply_step(const Buffers& b, const GemmOperands& operands) const {
    share(step_, step_workers_, b, operands);
  }
  /// Plans again, since a kernel has no room for the plans of all its stretches.
  void multiply(const Buffers& b, const GemmShape& shape, const GemmOperands& operands) const {
    const Gemm gemm(shape);
    share(gemm, std::min(workers_, workers_for(gemm.nanoseconds)), b, operands);
  }
  template <class Body>
  void each_row(int64_t batch, const Body& body) const {
    parallel_for(step_workers_, batch, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) body(row);
    });
  }

  kernels::CellKernels cell;

 private:
  void share(const Gemm& gemm, int workers, const Buffers& b, const GemmOperands& operands) const {
    parallel_for(workers, workers, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t part = begin; part < end; ++part)
        gemm.run(operands, static_cast<std::byte*>(b.scratch) + worker * bytes_each_, part, workers);
    });
  }

  Gemm step_;
  int step_workers_;
  int workers_ = 1;
  int64_t bytes_each_ = 0;
};

void check_recurrence(const Call& call, ResultTypes& results) {
  const Sequence s(call);
  results.add(Shape{s.batch, s.hidden}.inserted(s.attrs.time_dim, s.steps), DType::f32);
  results.add(s.attrs.keeps != 0 ? Shape{s.steps, s.batch, s.kept} : Shape{0}, DType::f32);
  results.add({s.batch, s.hidden}, DType::f32);
  if (s.has_c()) results.add({s.batch, s.hidden}, DType::f32);
}

void run_recurrence(const Sequence& s, const Crew& crew, const Buffers& b) {
  float *from_state = crew.after_scratch(b), *from_input = from_state + s.batch * s.stride;
  const float* weights = crew.step_weights(b, {1, s.hidden});
  float* h = s.start(b.in<float>(5), b.out<float>(2));
  float* c = s.has_c() ? s.start(b.in<float>(6), b.out<float>(3)) : nullptr;
  float* all_kept = s.attrs.keeps != 0 ? b.out<float>(1) : nullptr;
  const bool* live = b.in<bool>(7);
  const bool descends = s.attrs.reverse != 0;
  for (int64_t done = 0; done < s.steps; done += s.stretch) {
    const Stretch stretch = s.stretch_after(done, descends);
    crew.multiply(b, s.from_x(stretch.steps * s.batch),
                  {.a = b.in<float>(0) + stretch.first * s.batch * s.inputs,
                   .b = b.in<float>(1),
                   .c = from_input,
                   .column_bias = b.in<float>(3)});
    for (int64_t i = 0; i < stretch.steps; ++i) {
      const int64_t within = descends ? stretch.steps - 1 - i : i, t = stretch.first + within;
      crew.multiply_step(b, {.a = h, .b = weights, .c = from_state, .column_bias = b.in<float>(4)});
      crew.each_row(s.batch, [&](int64_t row) {
        const int64_t place = t * s.batch + row;
        float *output = b.out<float>(0) + s.in_output(t, row), *kept = moved_by(all_kept, place * s.kept);
        if (live == nullptr || live[place]) {
          return crew.cell.forward(
              {from_input + (within * s.batch + row) * s.stride, from_state + row * s.stride,
               h + row * s.hidden, moved_by(c, row * s.hidden), output, kept,
               s.kept_after(all_kept, t, row, descends)},
              s.hidden);
        }
        std::fill_n(output, s.hidden, 0.0F);
        if (kept != nullptr) std::fill_n(kept, s.kept, 0.0F);
      });
    }
  }
}

void choose_recurrence(const Call& call, Kernel& kernel) {
  const Sequence s(call);
  Crew crew(s, {s.batch, s.gates, s.hidden, {s.hidden, 1}, {1, s.hidden}, s.stride});
  for (const int64_t rows : s.stretch_rows()) crew.prepare_for(Gemm(s.from_x(rows)));
  kernel.scratch_bytes = crew.scratch_bytes() + (1 + s.stretch) * s.batch * s.stride * 4;
  kernel.multiply_adds = s.steps * s.batch * s.gates * (s.inputs + s.hidden);
  kernel.set([=](const Buffers& b) { run_recurrence(s, crew, b); });
}

void check_recurrence_backward(const Call& call, ResultTypes& results) {
  const Sequence s(call);
  const Shape shapes[] = {{s.steps, s.batch, s.inputs}, call.in(1).shape, call.in(2).shape};
  for (size_t i = 0; i < std::size(shapes); ++i)
    results.add(s.attrs.wants(i) ? shapes[i] : Shape{0}, DType::f32);
  results.add({s.has_two_shares() ? 2 : 1, s.gates}, DType::f32);
  results.add({s.batch, s.hidden}, DType::f32);
  if (s.has_c()) results.add({s.batch, s.hidden}, DType::f32);
}

/// From the gradients of a stretch's gates to those of x, the weights and the biases.
void finish_stretch(const Sequence& s, const Crew& crew, const Buffers& b, const Stretch& stretch,
                    bool is_first, const float* of_input, const float* of_state) {
  const int64_t rows = stretch.steps * s.batch, place = stretch.first * s.batch;
  const auto add = [&](const GemmShape& shape, const float* left, const float* right, float* total) {
    crew.multiply(b, shape, {.a = left, .b = right, .c = total, .addend = is_first ? nullptr : total});
  };
  if (s.attrs.wants(0)) {
    crew.multiply(b, s.through_weight(rows, s.inputs),
                  {.a = of_input, .b = b.in<float>(1), .c = b.out<float>(0) + place * s.inputs});
  }
  if (s.attrs.wants(1))
    add(s.for_weight(rows, s.inputs, s.inputs), of_input, b.in<float>(3) + place * s.inputs, b.out<float>(1));
  if (s.attrs.wants(2))
    add(s.for_weight(rows, s.hidden, s.kept), of_state, b.in<float>(0) + place * s.kept, b.out<float>(2));
  const float one = 1;
  add(s.for_bias(rows), &one, of_input, b.out<float>(3));
  if (s.has_two_shares()) add(s.for_bias(rows), &one, of_state, b.out<float>(3) + s.gates);
}

void run_recurrence_backward(const Sequence& s, const Crew& crew, const Buffers& b) {
  float* of_input = crew.after_scratch(b);
  float* of_state = of_input + (s.has_two_shares() ? s.stretch * s.batch * s.stride : 0);
  const float* weights = crew.step_weights(b, {s.hidden, 1});
  float* dh = s.start(b.in<float>(5), b.out<float>(4));
  float* dc = s.has_c() ? s.start(b.in<float>(6), b.out<float>(5)) : nullptr;
  const bool* live = b.in<bool>(7);
  const bool descends = s.attrs.reverse == 0;
  for (int64_t done = 0; done < s.steps; done += s.stretch) {
    const Stretch stretch = s.stretch_after(done, descends);
    for (int64_t i = 0; i < stretch.steps; ++i) {
      const int64_t within = descends ? stretch.steps - 1 - i : i, t = stretch.first + within;
      crew.each_row(s.batch, [&](int64_t row) {
        const int64_t place = t * s.batch + row, gates = (within * s.batch + row) * s.stride;
        if (live == nullptr || live[place]) {
          return crew.cell.backward(
              {b.in<float>(0) + place * s.kept, s.kept_after(b.in<float>(0), t, row, descends),
               moved_by(b.in<float>(4), s.in_output(t, row)), dh + row * s.hidden,
               moved_by(dc, row * s.hidden), of_input + gates, of_state + gates},
              s.hidden);
        }
        for (float* share : {of_input, of_state}) std::fill_n(share + gates, s.gates, 0.0F);
      });
      crew.multiply_step(b,
                         {.a = of_state + within * s.batch * s.stride, .b = weights, .c = dh, .addend = dh});
    }
    finish_stretch(s, crew, b, stretch, done == 0, of_input, of_state);
  }
}

void choose_recurrence_backward(const Call& call, Kernel& kernel) {
  const Sequence s(call);
  if (s.batch == 0) {
    return kernel.set(
        [sizes = std::array{call.out(1).numel, call.out(2).numel, call.out(3).numel}](const Buffers& b) {
          for (size_t i = 0; i < sizes.size(); ++i) std::fill_n(b.out<float>(i + 1), sizes[i], 0.0F);
        });
  }
  Crew crew(s, s.through_weight(s.batch, s.hidden));
  for (const int64_t rows : s.stretch_rows()) {
    for (const GemmShape& shape : {s.through_weight(rows, s.inputs), s.for_weight(rows, s.inputs, s.inputs),
                                   s.for_weight(rows, s.hidden, s.kept), s.for_bias(rows)})
      crew.prepare_for(Gemm(shape));
  }
  kernel.scratch_bytes =
      crew.scratch_bytes() + (s.has_two_shares() ? 2 : 1) * s.stretch * s.batch * s.stride * 4;
  kernel.multiply_adds = call.out(0).numel * s.gates +
                         s.steps * s.batch * (call.in(2).numel + call.out(1).numel + call.out(2).numel);
  kernel.set([=](const Buffers& b) { run_recurrence_backward(s, crew, b); });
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
