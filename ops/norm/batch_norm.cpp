#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/kernels/sizes.hpp"
#include "ops/internal/norm.hpp"
#include "ops/internal/recomputing.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/norm/kernels/norm.hpp"

namespace spool::detail {
namespace {

constexpr const char* batch_norm_name = "batch_norm";

void add_results(const Call& call, ResultTypes& results, bool two_per_channel) {
  const Operand& x = call.in(0);
  results.add(x.shape, x.dtype);
  for (int i = 0; two_per_channel && i < 2; ++i) results.add({x.shape[1]}, x.dtype);
}
void check_batch_norm(const Call& call, ResultTypes& results) { add_results(call, results, !call.has(3)); }
void check_batch_norm_backward(const Call& call, ResultTypes& results) { add_results(call, results, true); }

FusedNormAttrs settings_of_norm(const Call& call) {
  const bool fused = &call.op == &fused_batch_norm_op || &call.op == &fused_batch_norm_backward_op;
  return fused ? call.attrs.as<FusedNormAttrs>() : FusedNormAttrs{call.attrs.as<BatchNormAttrs>().eps};
}

/// Shares out a norm's two passes.
class ChannelShares {
 public:
  ChannelShares(const Operand& x, int64_t lanes) : workers_(workers_for(x.numel / 3)) {
    const AroundDim extent(x.shape, 1);
    // Channels without planes lie side by side, and go in bands that fill cache lines.
    band_ = lanes != 0 ? lanes : extent.inner == 1 ? 32 : 1;
    const int64_t sample_bytes = std::max<int64_t>(4 * band_ * extent.inner, 1);
    const int64_t samples = even_share(extent.outer, kernels::l1_share / sample_bytes);
    layout_ = {extent.outer,
               extent.size,
               extent.inner,
               lanes != 0,
               std::max<int64_t>(divide_up(extent.outer, samples), 1),
               samples};
  }
  int64_t sums() const { return 2 * layout_.parts * layout_.channels; }

  template <class First, class Second>
  void run(const First& first, const Second& second) const {
    const int64_t bands = divide_up(layout_.channels, band_), channels = layout_.channels;
    if (bands % workers_ == 0 || bands >= layout_.parts) {
      // The second pass then finds a band in the cache.
      return parallel_for(workers_, bands, [&](int64_t begin, int64_t end, int) {
        for (int64_t i = begin; i < end; ++i) {
          const kernels::ChannelBlock block{i * band_, std::min(channels, (i + 1) * band_), 0, layout_.parts};
          first(layout_, block);
          second(layout_, block);
        }
      });
    }
    parallel_for(workers_, layout_.parts, [&](int64_t begin, int64_t end, int) {
      first(layout_, {0, channels, begin, end});
    });
    parallel_for(workers_, layout_.parts, [&](int64_t begin, int64_t end, int) {
      second(layout_, {0, channels, begin, end});
    });
  }

 private:
  kernels::ChannelLayout layout_{};
  int workers_;
  int64_t band_;
};

template <class T>
kernels::NormEpilogue<T> epilogue_of_norm(const FusedNormAttrs& attrs, const T* addend) {
  return {addend, attrs.clamps != 0, static_cast<T>(attrs.low), static_cast<T>(attrs.high)};
}

void choose_batch_norm(const Call& call, Kernel& kernel) {
  const FusedNormAttrs attrs = settings_of_norm(call);
  const ChannelShares shares(call.in(0), attrs.lanes);
  const bool measures = !call.has(3), adds = call.has(5);
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.scratch_bytes = measures ? shares.sums() * int64_t{sizeof(T)} : 0;
    kernel.set([=, run = &kernels::norm_kernels(T{})](const Buffers& b) {
      void* const* statistics = measures ? b.results + 1 : b.inputs + 3;
      const kernels::NormForward<T> arrays{b.in<T>(0),
                                           b.in<T>(1),
                                           b.in<T>(2),
                                           b.out<T>(0),
                                           static_cast<T*>(statistics[0]),
                                           static_cast<T*>(statistics[1]),
                                           static_cast<T>(attrs.eps)};
      const auto epilogue = epilogue_of_norm(attrs, adds ? b.in<T>(5) : nullptr);
      T* const sums = measures ? static_cast<T*>(b.scratch) : nullptr;
      shares.run(
          [&](const auto& layout, kernels::ChannelBlock block) {
            if (measures) run->measure(arrays.x, layout, block, sums);
          },
          [&](const auto& layout, kernels::ChannelBlock block) {
            run->normalize(arrays, epilogue, layout, block, sums);
          });
    });
  });
}

void choose_batch_norm_backward(const Call& call, Kernel& kernel) {
  const FusedNormAttrs attrs = settings_of_norm(call);
  const ChannelShares shares(call.in(0), attrs.lanes);
  const bool has_bias = call.has(5);
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.scratch_bytes = shares.sums() * int64_t{sizeof(T)};
    kernel.set([=, run = &kernels::norm_kernels(T{})](const Buffers& b) {
      const kernels::NormBackward<T> arrays{b.in<T>(0),  b.in<T>(1),  b.in<T>(2),
                                            b.in<T>(3),  b.in<T>(4),  b.out<T>(0),
                                            b.out<T>(1), b.out<T>(2), static_cast<T>(attrs.eps)};
      const auto pass = [&](auto function) {
        return [&, function](const kernels::ChannelLayout& layout, kernels::ChannelBlock block) {
          function(arrays, has_bias ? b.in<T>(5) : nullptr, epilogue_of_norm<T>(attrs, nullptr), layout,
                   block, static_cast<T*>(b.scratch));
        };
      };
      shares.run(pass(run->sum_gradients), pass(run->spread_gradients));
    });
  });
}

void check_fold_batch_norm(const Call& call, ResultTypes& results) {
  results.add(call.in(0).shape, DType::f32);
  results.add({call.in(0).shape[0]}, DType::f32);
}

void choose_fold_batch_norm(const Call& call, Kernel& kernel) {
  const int64_t filters = call.in(0).shape[0], size = call.in(0).numel / filters;
  kernel.set([=, eps = static_cast<float>(call.attrs.as<BatchNormAttrs>().eps)](const Buffers& b) {
    for (int64_t f = 0; f < filters; ++f) {
      const auto of = [&](size_t input, float absent) {
        return b.inputs[input] != nullptr ? b.in<float>(input)[f] : absent;
      };
      const float gain = of(2, 1) / std::sqrt(of(5, 1) + eps);
      const float* const from = b.in<float>(0) + f * size;
      float* const to = b.out<float>(0) + f * size;
#pragma omp simd
      for (int64_t i = 0; i < size; ++i) to[i] = from[i] * gain;
      b.out<float>(1)[f] = (of(1, 0) - of(4, 0)) * gain + of(3, 0);
    }
  });
}

/// The dims that a channel's statistics cover, and the shape in which they broadcast.
struct ChannelDims {
  explicit ChannelDims(const Shape& x) : shape{x[1]} {
    for (int64_t dim = 2; dim < x.rank(); ++dim) {
      dims.push_back(dim);
      shape.push_back(1);
    }
  }
  DimList dims{0};
  Shape shape;
};

TensorList decompose_batch_norm_backward(Inputs inputs, const Attrs& attrs) {
  const ChannelDims channel(inputs[1].shape());
  const TensorList parts =
      norm_gradients(inputs, channel.dims, channel.shape, true, attrs.as<BatchNormAttrs>().eps);
  return {parts[0], sum(parts[1], channel.dims), sum(parts[2], channel.dims)};
}

void batch_norm_backward(Backward& b) {
  if (!b.has(3)) return differentiate_norm(batch_norm_backward_op, b);
  const ChannelDims channel(b.shape(0));
  const Tensor scale = rsqrt(b.input(4) + b.attrs().as<BatchNormAttrs>().eps);
  if (b.wants(0)) b.set(0, b.grad() * reshape(b.has(1) ? scale * b.input(1) : scale, channel.shape));
  if (b.wants(1))
    b.set(1, sum(b.grad() * (b.input(0) - reshape(b.input(3), channel.shape)), channel.dims) * scale);
  if (b.wants(2)) b.set(2, sum(b.grad(), channel.dims));
}

const OpRegistration batch_norm_ops{&batch_norm_op, &batch_norm_backward_op};

void check_running(const Tensor& x, const Tensor& mean, const Tensor& variance, bool training) {
  if (mean.defined() != variance.defined())
    fail(batch_norm_name, "needs both running_mean and running_var, or neither");
  if (!mean.defined()) {
    if (!training) fail(batch_norm_name, "needs running_mean and running_var unless it is training");
    return;
  }
  if (needs_history({mean, variance}))
    fail(batch_norm_name, "running_mean and running_var must not need a gradient");
  for (const Tensor* running : {&mean, &variance}) {
    norm_parameter(batch_norm_name, running == &mean ? "running_mean" : "running_var", *running, {x.size(1)},
                   running->dtype());
    if (running->device() != x.device()) {
      fail(batch_norm_name, "the input is on {}, but the running statistics on {}", x.device(),
           running->device());
    }
    if (training) check_writable(batch_norm_name, *running, {x.detach()});
  }
}

Tensor normalize_batch(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                       const Tensor& given_weight, const Tensor& given_bias, BatchNormOptions options) {
  const DType dtype = x.dtype();
  const Shape channels{x.size(1)};
  const Tensor weight = norm_parameter(batch_norm_name, "weight", given_weight, channels, dtype);
  const Tensor bias = norm_parameter(batch_norm_name, "bias", given_bias, channels, dtype);
  const BatchNormAttrs attrs{options.eps};
  if (!options.training) {
    // The rule keeps copies, since a training call may move the statistics before it runs.
    const bool saved = needs_history({x, weight, bias});
    const auto fixed = [&](const Tensor& running) {
      return saved ? running.to(dtype).clone() : running.to(dtype);
    };
    return apply_op(batch_norm_op, {x, weight, bias, fixed(running_mean), fixed(running_var)}, attrs);
  }

  const int64_t count = x.shape().erased(1).numel();
  if (count == 1)
    fail(batch_norm_name, "training needs more than one value per channel, got shape {}", x.shape());
  const TensorList results = apply_all(batch_norm_op, {x, weight, bias}, attrs);
  if (running_mean.defined() && count > 0 && !recomputing) {
    const NoGrad no_grad;
    const Tensor unbiased = results[2] * (static_cast<double>(count) / static_cast<double>(count - 1));
    lerp_(running_mean, results[1].to(running_mean.dtype()), options.momentum);
    lerp_(running_var, unbiased.to(running_var.dtype()), options.momentum);
  }
  return results[0];
}

}  // namespace

// The statistics are saved whether they are inputs or results.
constexpr Op batch_norm_op{.name = "batch_norm",
                           .check = check_batch_norm,
                           .choose = choose_batch_norm,
                           .backward = batch_norm_backward,
                           .saves_inputs = bits(0, 1, 3, 4),
                           .saves_results = bits(1, 2),
                           .auxiliary_results = bits(1, 2)};
constexpr Op batch_norm_backward_op{.name = "batch_norm_backward",
                                    .check = check_batch_norm_backward,
                                    .choose = choose_batch_norm_backward,
                                    .decompose = decompose_batch_norm_backward};
constexpr Op fused_batch_norm_op{
    .name = "fused_batch_norm", .check = check_batch_norm, .choose = choose_batch_norm};
constexpr Op fused_batch_norm_backward_op{.name = "fused_batch_norm_backward",
                                          .check = check_batch_norm_backward,
                                          .choose = choose_batch_norm_backward};
constexpr Op fold_batch_norm_op{
    .name = "fold_batch_norm", .check = check_fold_batch_norm, .choose = choose_fold_batch_norm};

}  // namespace spool::detail

spool::Tensor spool::batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                                const Tensor& weight, const Tensor& bias, BatchNormOptions options) {
  using detail::batch_norm_name;
  detail::check_norm_input(batch_norm_name, x, options.eps);
  if (x.dim() < 2) detail::fail(batch_norm_name, "needs [batch, channels, ...], got {}", x.shape());
  if (!(options.momentum >= 0 && options.momentum <= 1)) {
    detail::fail(batch_norm_name, "momentum must be between 0 and 1, got {}", options.momentum);
  }
  detail::check_running(x, running_mean, running_var, options.training);
  return detail::normalize_batch(detail::widened(x), running_mean, running_var, weight, bias, options)
      .to(x.dtype());
}
