// Every mode is separable, so one op resamples one dim. Being linear, its adjoint is its gradient.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/interpolate.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/resample.hpp"

namespace spool::detail {

namespace {

template <class T>
struct ResampleTap {
  int64_t source;
  T weight;
};

/// Keys's cubic with a = -0.75.
double cubic_weight(double distance) {
  constexpr double a = -0.75;
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

ResampleTap<double> resample_tap(const ResampleAttrs& attrs, int64_t place, int64_t tap) {
  if (attrs.taps == 1) {
    // In f32, as in PyTorch: the rounding decides which of two pixels is taken.
    const float at = static_cast<float>(place) * static_cast<float>(attrs.step);
    return {std::min(static_cast<int64_t>(at), attrs.from - 1), 1};
  }
  double at = static_cast<double>(place) * attrs.step + attrs.origin;
  if (attrs.taps == 2) at = std::max(at, 0.0);
  const int64_t source = static_cast<int64_t>(std::floor(at)) + tap + 1 - attrs.taps / 2;
  const double distance = std::abs(at - static_cast<double>(source));
  return {std::clamp<int64_t>(source, 0, attrs.from - 1),
          attrs.taps == 2 ? 1 - distance : cubic_weight(distance)};
}

/// Each of the `places` of `y` is a run of `inner` elements.
template <class T, int64_t taps>
void resample_places(const ResampleTap<T>* tap, int64_t places, int64_t inner, const T* x, T* y) {
  const auto mixed = [x](const ResampleTap<T>* at, int64_t j) {
    T total = at[0].weight * x[at[0].source + j];
    for (int64_t k = 1; k < taps; ++k) total += at[k].weight * x[at[k].source + j];
    return total;
  };
  if (inner == 1) {
    for (int64_t i = 0; i < places; ++i) y[i] = mixed(tap + i * taps, 0);
    return;
  }
  for (int64_t i = 0; i < places; ++i, y += inner) {
    ResampleTap<T> own[taps];  // A copy, which the stores cannot alias.
    std::copy_n(tap + i * taps, taps, own);
#pragma omp simd
    for (int64_t j = 0; j < inner; ++j) y[j] = mixed(own, j);
  }
}

template <class T, int64_t taps>
void spread_places(const ResampleTap<T>* tap, int64_t places, int64_t inner, const T* y, T* x) {
  if (inner == 1) {
    for (int64_t i = 0; i < places * taps; ++i) x[tap[i].source] += tap[i].weight * y[i / taps];
    return;
  }
  for (int64_t i = 0; i < places * taps; ++i) {
    const T weight = tap[i].weight;
    const T* from = y + i / taps * inner;
    T* to = x + tap[i].source;
#pragma omp simd
    for (int64_t j = 0; j < inner; ++j) to[j] += weight * from[j];
  }
}

template <class T, int64_t taps>
void set_resample(const Call& call, Kernel& kernel) {
  const auto attrs = call.attrs.as<ResampleAttrs>();
  const AroundDim extent(call.in(0).shape, attrs.dim);
  const int64_t before = attrs.from * extent.inner, after = attrs.to * extent.inner;
  const int workers = workers_for(extent.outer * after * taps / 2);
  kernel.scratch_bytes = attrs.to * taps * int64_t{sizeof(ResampleTap<T>)};
  kernel.set([=](const Buffers& b) {
    auto* table = static_cast<ResampleTap<T>*>(b.scratch);
    for (int64_t i = 0; i < attrs.to * taps; ++i) {
      const ResampleTap<double> tap = resample_tap(attrs, i / taps, i % taps);
      table[i] = {tap.source * extent.inner, static_cast<T>(tap.weight)};
    }
    parallel_for(workers, extent.outer, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        if (attrs.adjoint == 0) {
          resample_places<T, taps>(table, attrs.to, extent.inner, b.in<T>(0) + i * before,
                                   b.out<T>() + i * after);
        } else {
          std::fill_n(b.out<T>() + i * before, before, T{0});
          spread_places<T, taps>(table, attrs.to, extent.inner, b.in<T>(0) + i * after,
                                 b.out<T>() + i * before);
        }
      }
    });
  });
}

void choose_resample(const Call& call, Kernel& kernel) {
  const int64_t taps = call.attrs.as<ResampleAttrs>().taps;
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    (taps == 1 ? set_resample<T, 1> : taps == 2 ? set_resample<T, 2> : set_resample<T, 4>)(call, kernel);
  });
}

void check_resample(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<ResampleAttrs>();
  results.add(call.in(0).shape.replaced(attrs.dim, attrs.adjoint != 0 ? attrs.from : attrs.to),
              call.in(0).dtype);
}

TensorList decompose_resample(Inputs in, const Attrs& settings) {
  const auto& attrs = settings.as<ResampleAttrs>();
  const Tensor& x = in[0];
  Shape along{attrs.to};
  while (along.rank() < x.dim() - attrs.dim) along.push_back(1);
  Tensor y =
      attrs.adjoint != 0 ? zeros(x.shape().replaced(attrs.dim, attrs.from), x.dtype(), x.device()) : Tensor();
  std::vector<int64_t> sources(static_cast<size_t>(attrs.to));
  std::vector<double> weights(sources.size());
  for (int64_t k = 0; k < attrs.taps; ++k) {
    for (size_t i = 0; i < sources.size(); ++i) {
      const ResampleTap<double> tap = resample_tap(attrs, static_cast<int64_t>(i), k);
      sources[i] = tap.source;
      weights[i] = tap.weight;
    }
    const Tensor index = tensor(sources, {attrs.to}).to(x.device());
    const auto weighted = [&](const Tensor& part) {
      return attrs.taps == 1 ? part : part * tensor(weights, along).to(x.dtype()).to(x.device());
    };
    if (attrs.adjoint != 0) {
      y = spread_for_gather(y, weighted(x), index, attrs.dim);
    } else {
      const Tensor term = weighted(gather(x, index, attrs.dim));
      y = k == 0 ? term : y + term;
    }
  }
  return {y};
}

void resample_backward(Backward& b) {
  auto attrs = b.attrs().as<ResampleAttrs>();
  attrs.adjoint = 1 - attrs.adjoint;
  b.set(0, apply_op(resample_op, {b.grad()}, attrs));
}

const OpRegistration resample_ops{&resample_op};

void check_interpolation(const char* who, const Tensor& x, const InterpolateOptions& options) {
  require_defined(who, x);
  require_floating(who, x.dtype());
  if (x.is_sparse()) fail(who, "needs a dense tensor; call to_dense() first");
  const int64_t dims = x.dim() - 2;
  if (dims < 1 || dims > 3 || x.shape().erased(0).erased(0).numel() == 0)
    fail(who, "needs [batch, channels, ...] with 1 to 3 spatial dims, none empty, got {}", x.shape());
  const int64_t dims_of_mode[] = {dims, 1, 2, 2, 3};
  if (const int64_t needed = dims_of_mode[static_cast<int>(options.mode)]; needed != dims)
    fail(who, "this mode needs an input with {} dims, got {}", needed + 2, x.shape());
  if (options.align_corners && options.mode == InterpolateMode::nearest)
    fail(who, "the mode nearest takes no align_corners");
  const std::vector<double>& factors = options.scale_factor.values;
  if (options.size.empty() == factors.empty()) fail(who, "needs either size or scale_factor");
  if (const int64_t given = options.size.rank() + std::ssize(factors); given != 1 && given != dims)
    fail(who, "needs one size or scale_factor, or one for each spatial dim of {}, got {}", x.shape(), given);
}

/// PyTorch's coordinates for one dim.
ResampleAttrs resampling_of(const char* who, const Tensor& x, int64_t dim,
                            const InterpolateOptions& options) {
  const std::vector<double>& factors = options.scale_factor.values;
  const auto from = static_cast<double>(x.size(dim));
  const double factor = factors.empty() ? 0 : factors[factors.size() == 1 ? 0 : static_cast<size_t>(dim - 2)];
  const double to = factors.empty()
                        ? static_cast<double>(options.size[options.size.rank() == 1 ? 0 : dim - 2])
                        : std::floor(from * factor);
  if (!(to >= 1 && to <= INT32_MAX))
    fail(who, "a new size must be from 1 to 2^31 - 1, got {} for dim {} of {}", to, dim, x.shape());
  const int64_t taps = options.mode == InterpolateMode::nearest   ? 1
                       : options.mode == InterpolateMode::bicubic ? 4
                                                                  : 2;
  // There, too, a size that stays overrules the factor, and so does one that doubles under `nearest`.
  const bool by_sizes = factors.empty() || (to == from && taps < 4) || (to == 2 * from && taps == 1);
  const double step = options.align_corners ? (to > 1 ? (from - 1) / (to - 1) : 0)
                      : by_sizes            ? from / to
                                            : 1 / factor;
  return {dim, x.size(dim), static_cast<int64_t>(to), taps, step, options.align_corners ? 0 : (step - 1) / 2,
          0};
}

}  // namespace

constexpr Op resample_op{.name = "interpolate",
                         .check = check_resample,
                         .choose = choose_resample,
                         .decompose = decompose_resample,
                         .backward = resample_backward};

}  // namespace spool::detail

spool::Tensor spool::interpolate(const Tensor& x, const InterpolateOptions& options) {
  using namespace detail;
  check_interpolation(resample_op.name, x, options);
  // The last dim cannot use vectors, so it goes when the others are at their smallest.
  std::vector<ResampleAttrs> passes;
  for (int64_t dim = x.dim() - 1; dim >= 2; --dim) {
    const ResampleAttrs pass = resampling_of(resample_op.name, x, dim, options);
    if (pass.to != pass.from || pass.step != 1)
      passes.insert(pass.to < pass.from ? passes.begin() : passes.end(), pass);
  }
  if (passes.empty()) return x.clone();
  Tensor y = x.dtype() == DType::f64 ? x : x.to(DType::f32);  // Halves are rounded once.
  for (const ResampleAttrs& pass : passes) y = apply_op(resample_op, {y}, pass);
  return y.to(x.dtype());
}
