#include "ops/internal/checks.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/reduce.hpp>

#include "core/internal/apply.hpp"

namespace spool::detail {
namespace {

void check_check_range(const Call& call, ResultTypes& /*results*/) {
  const DType dtype = call.in(0).dtype;
  if (dtype != DType::i32 && dtype != DType::i64) {
    fail(call.attrs.as<RangeAttrs>().who, "indices and labels must be i32 or i64, got {}", dtype);
  }
}

template <class Index>
Fault find_outside(const Index* values, int64_t count, const RangeAttrs& range) {
  // A value is in range if neither it nor its distance to the last start is negative; OR keeps any sign bit.
  const int64_t last_start = range.size - range.run;
  uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<uint64_t>(values[i]);
    signs |= value | (static_cast<uint64_t>(last_start) - value);
  }
  for (int64_t i = 0; i < count && signs >> 63 != 0; ++i) {
    const int64_t value = values[i];
    if ((value >= 0 && value <= last_start) || (range.has_ignored != 0 && value == range.ignored)) continue;
    return {range.who, range.rule, value, range.size};
  }
  return {};
}

void choose_check_range(const Call& call, Kernel& kernel) {
  kernel.set([range = call.attrs.as<RangeAttrs>(), count = call.in(0).numel,
              wide = call.in(0).dtype == DType::i64](const Buffers& buffers) {
    return wide ? find_outside(buffers.in<int64_t>(0), count, range)
                : find_outside(buffers.in<int32_t>(0), count, range);
  });
}

}  // namespace

constexpr Op check_range_op{.name = "check_range",
                            .check = check_check_range,
                            .choose = choose_check_range,
                            .keeps_half = true,
                            .can_fail = true,
                            .any_length = true};
const OpRegistration checks_ops{&check_range_op};

void check_indices(const char* who, const Tensor& indices, int64_t size, int64_t run) {
  const char* rule =
      run == 1 ? "index {} is out of range for size {}" : "the run from index {} does not fit in size {}";
  require_defined(who, indices);
  apply_op(check_range_op, {indices}, RangeAttrs{who, rule, size, run, 0, 0});
}

void refuse_any(const char* who, const char* rule, const Tensor& count) {
  apply_op(check_range_op, {count}, RangeAttrs{.who = who, .rule = rule, .size = 1, .run = 1});
}

void check_probabilities(const char* who, const char* rule, const Tensor& values) {
  const Tensor p = values.detach();
  refuse_any(who, rule, sum(ne(clamp(p, 0, 1), p)));
}

void check_labels(const char* who, const Tensor& labels, int64_t classes, std::optional<int64_t> ignored) {
  const char* rule = "label {} is out of range for {} classes";
  require_defined(who, labels);
  apply_op(check_range_op, {labels}, RangeAttrs{who, rule, classes, 1, ignored.value_or(0), ignored ? 1 : 0});
}

}  // namespace spool::detail
