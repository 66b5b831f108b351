#include "ops/internal/updates.hpp"

#include <algorithm>
#include <cmath>

#include "core/internal/apply.hpp"
#include "core/internal/compiler.hpp"
#include "core/internal/context.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/kernels/sizes.hpp"

namespace spool::detail {

using kernels::UpdateStep;

const UpdateTraits& traits_of(UpdateRule rule) {
  static constexpr UpdateTraits traits[kernels::update_rule_count] = {
      {&sgd_op, &sliced_sgd_op, 0, 0},   {&sgd_momentum_op, nullptr, 1, 1},
      {&adam_op, &sliced_adam_op, 2, 3}, {&adagrad_op, &sliced_adagrad_op, 1, 1},
      {&rmsprop_op, nullptr, 3, 0},
  };
  return traits[static_cast<size_t>(rule)];
}

bool is_dense_update(const Op& op) { return op.choose == sgd_op.choose; }

namespace {

/// Keeps beta^steps as a running product, and gives 1 - beta^steps.
double advance_bias_correction(double& power, double beta) {
  constexpr double negligible = 1e-20;  // Lost in 1 - power, and far above the denormals.
  power = power < negligible ? 0 : power * beta;
  return 1 - power;
}

}  // namespace

template <class T>
Updater<T>::Updater(const UpdateAttrs& settings) : attrs(settings) {
  if constexpr (std::is_same_v<T, float>) {
    run = kernels::update_kernels().f32[static_cast<size_t>(attrs.rule)];
  } else {
    run = kernels::update_kernels().f64[static_cast<size_t>(attrs.rule)];
  }
}

template <class T>
UpdateStep<T> Updater<T>::begin(void* const* updated, double rate) const noexcept {
  const UpdateTraits& traits = traits_of(attrs.rule);
  UpdateStep<T> step{.parameter = static_cast<T*>(updated[0]),
                     .weight_decay = static_cast<T>(attrs.weight_decay),
                     .keep_first = static_cast<T>(attrs.beta1),
                     .take_first = 1,
                     .keep_second = static_cast<T>(attrs.beta2),
                     .take_second = static_cast<T>(1 - attrs.beta2),
                     .eps = static_cast<T>(attrs.eps),
                     .maximize = attrs.maximize != 0,
                     .nesterov = attrs.nesterov != 0};
  for (int array = 0; array < traits.state_arrays; ++array) {
    if (uses_state_array(attrs, array)) step.state[array] = static_cast<T*>(updated[1 + array]);
  }
  if (traits.clock_size > 0) {
    auto* clock = static_cast<double*>(updated[1 + traits.state_arrays]);
    const double earlier_steps = clock[0]++;
    if (attrs.rule == UpdateRule::adam) {
      step.shrink = static_cast<T>(1 - rate * attrs.decoupled_decay);
      step.take_first = static_cast<T>(1 - attrs.beta1);
      step.root_scale = static_cast<T>(1 / std::sqrt(advance_bias_correction(clock[2], attrs.beta2)));
      rate /= advance_bias_correction(clock[1], attrs.beta1);
    } else if (attrs.rule == UpdateRule::adagrad) {
      step.keep_second = step.take_second = 1;
      rate /= 1 + earlier_steps * attrs.rate_decay;
    } else if (earlier_steps > 0) {  // The momentum starts as the first gradient, undamped.
      step.take_first = static_cast<T>(1 - attrs.dampening);
    }
  }
  step.rate = static_cast<T>(rate);
  return step;
}

template struct Updater<float>;
template struct Updater<double>;

namespace {

/// Declares the results, and checks all but the gradient's shape.
void check_state(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<UpdateAttrs>();
  const Operand& parameter = call.in(0);
  require_floating(call.name(), parameter.dtype);
  for (size_t i = 0; i < call.op.updates; ++i) results.add(call.in(i).shape, call.in(i).dtype);
  for (int array = 0; array < traits_of(attrs.rule).state_arrays; ++array) {
    const Operand& state = call.in(1 + static_cast<size_t>(array));
    if (uses_state_array(attrs, array) &&
        (state.numel != parameter.numel || state.dtype != parameter.dtype)) {
      fail(call.name(), "the state is {} {}, but the parameter is {} {}", state.dtype, state.shape,
           parameter.dtype, parameter.shape);
    }
  }
  if (const DType dtype = call.in(call.op.updates).dtype; dtype != parameter.dtype) {
    fail(call.name(), "the gradient is {}, but the parameter is {}", dtype, parameter.dtype);
  }
}

void check_dense(const Call& call, ResultTypes& results) {
  check_state(call, results);
  if (const Shape& shape = call.in(call.op.updates).shape; shape != call.in(0).shape) {
    fail(call.name(), "the gradient has shape {}, but the parameter has {}", shape, call.in(0).shape);
  }
}

void check_sliced(const Call& call, ResultTypes& results) {
  check_state(call, results);
  const AroundDim around(call.in(0).shape, call.attrs.as<UpdateAttrs>().dim);
  const Operand& values = call.in(call.op.updates);
  const int64_t capacity = call.in(call.op.updates + 2).numel;
  if (values.numel != capacity * around.outer * around.inner) {
    fail(call.name(), "{} holds other than {} slices of {}", values.shape, capacity, call.in(0).shape);
  }
}

int workers_for_update(UpdateRule rule, int64_t elements) {
  return workers_for(elements * (1 + traits_of(rule).state_arrays) / 8);
}

template <class T>
struct DenseUpdate {
  DenseUpdate(const UpdateAttrs& attrs, int64_t elements)
      : updater(attrs), count(elements), workers(workers_for_update(attrs.rule, elements)) {}

  void operator()(const Buffers& b) const {
    constexpr int64_t block = 64;  // Shares are whole cache lines.
    const size_t gradient = traits_of(updater.attrs.rule).dense->updates;
    const UpdateStep<T> step = updater.begin(b.results, *b.in<double>(gradient + 1));
    parallel_for(workers, divide_up(count, block), [&](int64_t begin, int64_t end, int) {
      const int64_t first = begin * block;
      updater.run(step, b.in<T>(gradient) + first, {first, std::min(end * block, count) - first});
    });
  }

  Updater<T> updater;
  int64_t count;
  int workers;
};

void choose_dense(const Call& call, Kernel& kernel) {
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.set(DenseUpdate<T>(call.attrs.as<UpdateAttrs>(), call.in(0).numel));
  });
}

bool is_plain(const TensorImpl& tensor) {
  return tensor.type.contiguous && !is_half(tensor.type.dtype) && tensor.storage->device == Device::cpu &&
         tensor.storage->kind == Storage::Kind::owned;
}

/// Updates some of a gradient's slices. Those lie far apart, so each is fetched while earlier ones are worked
/// on.
template <class T>
struct SliceUpdate {
  /// Were it not inlined, GCC would take it for a function without effect, and drop its calls.
  SPOOL_ALWAYS_INLINE void prefetch(int64_t offset, int64_t count) const {
    const int64_t bytes = count * int64_t{sizeof(T)};
    kernels::prefetch_start<true>(step.parameter + offset, bytes);
    for (int array = 0; array < arrays; ++array)
      kernels::prefetch_start<true>(step.state[array] + offset, bytes);
  }

  /// A slice is `outer` contiguous runs, which the kernel takes where they lie.
  void in_place(int64_t begin, int64_t end) const {
    constexpr int64_t ahead = kernels::slices_ahead;
    for (int64_t k = begin - ahead; k < end; ++k) {
      if (k + ahead < end) prefetch(indices[k + ahead] * shape.inner, shape.inner);
      if (k < begin) continue;
      run(step, values + k * shape.outer * shape.inner,
          {indices[k] * shape.inner, shape.inner, shape.outer, shape.size * shape.inner, shape.inner});
    }
  }

  /// A slice is a column, so the elements of one row are gathered into vectors and put back.
  void through_copies(int64_t begin, int64_t end) const {
    constexpr int64_t block = 128;  // Each column takes a line of the first-level cache for each array.
    T copies[2 + kernels::max_state_arrays][block];
    T* gradient = copies[1 + kernels::max_state_arrays];
    UpdateStep<T> copied = step;
    copied.parameter = copies[0];
    for (int array = 0; array < arrays; ++array) copied.state[array] = copies[1 + array];
    for (int64_t first = begin; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      const int64_t* columns = indices + first;
      for (int64_t row = 0; row < shape.outer; ++row) {
        const int64_t next_row = std::min(row + 1, shape.outer - 1) * shape.size;
        for (int64_t k = 0; k < count; ++k) {
          prefetch(next_row + columns[k], 1);
          gradient[k] = values[(first + k) * shape.outer + row];
        }
        const auto row_of = [&](int i) {
          return (i == 0 ? step.parameter : step.state[i - 1]) + row * shape.size;
        };
        for (int i = 0; i <= arrays; ++i) {
          for (int64_t k = 0; k < count; ++k) copies[i][k] = row_of(i)[columns[k]];
        }
        run(copied, gradient, {0, count});
        for (int i = 0; i <= arrays; ++i) {
          for (int64_t k = 0; k < count; ++k) row_of(i)[columns[k]] = copies[i][k];
        }
      }
    }
  }

  UpdateStep<T> step;
  kernels::UpdateFn<T> run;
  int arrays;
  AroundDim shape;
  const int64_t* indices;
  const T* values;
};

void choose_sliced(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<UpdateAttrs>();
  const AroundDim shape(call.in(0).shape, attrs.dim);
  const size_t gradient = call.op.updates;
  const int arrays = traits_of(attrs.rule).state_arrays;
  const int workers = workers_for_update(attrs.rule, call.in(gradient).numel * (shape.inner == 1 ? 16 : 2));
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([=, updater = Updater<T>(attrs)](const Buffers& b) {
      const SliceUpdate<T> update{updater.begin(b.results, *b.in<double>(gradient + 1)),
                                  updater.run,
                                  arrays,
                                  shape,
                                  b.in<int64_t>(gradient + 2),
                                  b.in<T>(gradient)};
      parallel_for(workers, *b.in<int64_t>(gradient + 3), [&](int64_t begin, int64_t end, int) {
        shape.inner == 1 ? update.through_copies(begin, end) : update.in_place(begin, end);
      });
    });
  });
}

constexpr Op dense_update(const char* name, uint32_t updates) {
  return {.name = name, .check = check_dense, .choose = choose_dense, .updates = updates, .descends = true};
}
constexpr Op sliced_update(const char* name, uint32_t updates) {
  return {.name = name,
          .check = check_sliced,
          .choose = choose_sliced,
          .updates = updates,
          .any_length = true,
          .descends = true};
}

}  // namespace

void apply_dense_update(Inputs inputs, const UpdateAttrs& attrs) {
  const Op& op = *traits_of(attrs.rule).dense;
  const TensorImpl& parameter = impl(inputs[0]);
  const TensorImpl& gradient = impl(inputs[op.updates]);
  bool direct = !recording() && context.observer == nullptr && is_plain(parameter) && is_plain(gradient);
  for (size_t i = 0; i < op.updates; ++i) direct &= impl(inputs[i]).storage != gradient.storage;
  if (!direct) {
    apply_op(op, inputs, attrs);
    return;
  }
  void* addresses[max_inputs];
  for (size_t i = 0; i < inputs.size(); ++i) addresses[i] = impl(inputs[i]).data();
  for (size_t i = 0; i < op.updates; ++i) ++impl(inputs[i]).storage->version;
  visit_floating(parameter.type.dtype, [&]<class T>(T) {
    DenseUpdate<T>(attrs, parameter.type.numel)({addresses, addresses});
  });
}

constexpr Op sgd_op = dense_update("sgd", 1);
constexpr Op sgd_momentum_op = dense_update("sgd_momentum", 3);
constexpr Op adam_op = dense_update("adam", 4);
constexpr Op adagrad_op = dense_update("adagrad", 3);
constexpr Op rmsprop_op = dense_update("rmsprop", 4);
constexpr Op sliced_sgd_op = sliced_update("sliced_sgd", 1);
constexpr Op sliced_adam_op = sliced_update("sliced_adam", 4);
constexpr Op sliced_adagrad_op = sliced_update("sliced_adagrad", 3);

const OpRegistration updates_ops{&sgd_op,     &sgd_momentum_op, &adam_op,        &adagrad_op,
                                 &rmsprop_op, &sliced_sgd_op,   &sliced_adam_op, &sliced_adagrad_op};

}  // namespace spool::detail
