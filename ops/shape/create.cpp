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
  for (int64_t i = 0, count = shape.numel(); i < count; ++i) values[i] = static_cast<T>(value_at(i));
  return fresh_on_each_replay(made);
}

bool are_integers(Number start, Number end, Number step) {
  return !is_floating(start.dtype()) && !is_floating(end.dtype()) && !is_floating(step.dtype());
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
Tensor arange(Number end, DType dtype, Device device) { return arange(0, end, 1, dtype, device); }
Tensor arange(Number start, Number end, DType dtype, Device device) {
  return arange(start, end, 1, dtype, device);
}

Tensor arange(Number start, Number end, Number step) {
  return arange(start, end, step, are_integers(start, end, step) ? DType::i64 : DType::f32);
}

Tensor arange(Number start, Number end, Number step, DType dtype, Device device) {
  const bool integral = are_integers(start, end, step);
  // Exact in two halves, where the whole could overflow and doubles could not tell the ends apart.
  const auto between = [](int64_t from, int64_t to) {
    const int64_t half = to / 2 - from / 2;
    return 2 * static_cast<double>(half) + static_cast<double>(to % 2 - from % 2);
  };
  const double distance = integral ? between(start.integer(), end.integer()) : end.real() - start.real();
  const double steps = distance / step.real();
  if (!(steps >= 0 && steps < 0x1p56)) {
    fail("arange", "steps of {} do not lead from {} to {}", step.real(), start.real(), end.real());
  }
  const Shape shape{static_cast<int64_t>(std::ceil(steps))};
  const auto whole = [&](int64_t i) { return start.integer() + i * step.integer(); };
  const auto real = [&](int64_t i) { return start.real() + static_cast<double>(i) * step.real(); };
  const Tensor values = integral              ? tabulate<int64_t>(shape, whole)
                        : dtype == DType::f32 ? tabulate<float>(shape, real)
                                              : tabulate<double>(shape, real);
  return values.to(dtype).to(device);
}

Tensor linspace(double start, double end, int64_t steps, DType dtype, Device device) {
  if (steps < 0) fail("linspace", "steps cannot be negative, got {}", steps);
  const auto intervals = static_cast<double>(steps > 1 ? steps - 1 : 1);
  return tabulate<double>(
             {steps}, [&](int64_t i) { return std::lerp(start, end, static_cast<double>(i) / intervals); })
      .to(dtype)
      .to(device);
}

Tensor eye(int64_t size, DType dtype, Device device) {
  return tabulate<bool>({size, size}, [&](int64_t i) { return i % (size + 1) == 0; }).to(dtype).to(device);
}

}  // namespace spool
