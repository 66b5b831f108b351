#include <spool/ops/create.hpp>

#include <cmath>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "ops/internal/copy.hpp"

namespace spool {

using namespace detail;

namespace {

template <class T, class Formula>
Tensor tabulate(const Shape& shape, const Formula& value_at) {
  Tensor made = allocate_host(shape, dtype_of<T>());
  auto* values = reinterpret_cast<T*>(impl(made).data());
  for (int64_t i = 0, count = shape.numel(); i < count; ++i) values[i] = value_at(i);
  return fresh_on_each_replay(made);
}

}  // namespace

Tensor full(const Shape& shape, Number value, DType dtype, Device device) {
  const ScopedValue on_device(context.device, device);
  return apply_op(fill_op, {}, fill_attrs(shape, value, dtype));
}

Tensor zeros(const Shape& shape, DType dtype, Device device) { return full(shape, 0, dtype, device); }
Tensor ones(const Shape& shape, DType dtype, Device device) { return full(shape, 1, dtype, device); }

Tensor full_like(const Tensor& like, Number value) {
  return full(like.shape(), value, like.dtype(), like.device());
}
Tensor zeros_like(const Tensor& like) { return full_like(like, 0); }
Tensor ones_like(const Tensor& like) { return full_like(like, 1); }

Tensor arange(Number end) { return arange(0, end); }

Tensor arange(Number start, Number end, Number step) {
  const bool integral =
      !is_floating(start.dtype()) && !is_floating(end.dtype()) && !is_floating(step.dtype());
  const long double distance =
      integral ? static_cast<long double>(end.integer()) - start.integer() : end.real() - start.real();
  const double steps = static_cast<double>(distance) / step.real();
  if (!(steps >= 0 && steps < 0x1p56)) {
    fail("arange", "steps of {} do not lead from {} to {}", step.real(), start.real(), end.real());
  }
  const Shape shape{static_cast<int64_t>(std::ceil(steps))};
  if (integral)
    return tabulate<int64_t>(shape, [&](int64_t i) { return start.integer() + i * step.integer(); });
  return tabulate<float>(shape, [&](int64_t i) {
    return static_cast<float>(start.real() + static_cast<double>(i) * step.real());
  });
}

Tensor linspace(double start, double end, int64_t steps, DType dtype) {
  if (steps < 0) fail("linspace", "steps cannot be negative, got {}", steps);
  const auto intervals = static_cast<double>(steps > 1 ? steps - 1 : 1);
  return tabulate<double>(
             {steps}, [&](int64_t i) { return std::lerp(start, end, static_cast<double>(i) / intervals); })
      .to(dtype);
}

Tensor eye(int64_t size, DType dtype) {
  return tabulate<bool>({size, size}, [&](int64_t i) { return i % (size + 1) == 0; }).to(dtype);
}

}  // namespace spool
