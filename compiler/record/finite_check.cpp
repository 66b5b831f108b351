#include "compiler/internal/checks.hpp"

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {
namespace {

/// Zero times a number is zero only if the number is finite.
template <class T>
bool all_finite(const T* values, int64_t count) {
  constexpr int64_t lanes = 32;
  T totals[lanes] = {};
  int64_t done = 0;
  for (; done + lanes <= count; done += lanes) {
#pragma GCC unroll 32
    for (int64_t lane = 0; lane < lanes; ++lane) totals[lane] += values[done + lane] * 0;
  }
  T total = 0;
  for (; done < count; ++done) total += values[done] * 0;
  for (const T part : totals) total += part;
  return total == 0;
}

void choose_check_finite(const Call& call, Kernel& kernel) {
  kernel.set([count = call.in(0).numel, wide = call.in(0).dtype == DType::f64](const Buffers& buffers) {
    const bool finite =
        wide ? all_finite(buffers.in<double>(0), count) : all_finite(buffers.in<float>(0), count);
    return finite ? Fault{} : Fault{.rule = "a gradient is not finite"};
  });
}

}  // namespace

constexpr Op check_finite_op{.name = "check_finite",
                             .check = [](const Call&, ResultTypes&) {},
                             .choose = choose_check_finite,
                             .can_fail = true};

void check_finite(const Tensor& gradient) {
  const ScopedValue no_history(context.grad_enabled, false);
  // The capacity of a sparse tensor holds more than its entries.
  apply_op(check_finite_op,
           {gradient.is_sparse() ? sparse::sum_of_squares(sparse::scale(gradient, 0)) : gradient});
}

}  // namespace spool::detail
