// Checks on values. They are ops of their own, so that a plan can run them before it writes anything, and
// the kernels behind them cannot fail.
#pragma once
#include <optional>

#include "core/internal/op.hpp"

namespace spool::detail {

struct RangeAttrs {
  const char* who;
  const char* rule;  ///< As in Fault: gets the value and `size`.
  int64_t size;
  int64_t run;      ///< Each value starts this many slots.
  int64_t ignored;  ///< A value that passes anyway, if `has_ignored`.
  int64_t has_ignored;
};
extern const Op check_range_op;

/// Refuses indices that are not i32 or i64, or for which [index, index + run) is not within [0, size).
void check_indices(const char* who, const Tensor& indices, int64_t size, int64_t run = 1);
/// The same for class labels.
void check_labels(const char* who, const Tensor& labels, int64_t classes,
                  std::optional<int64_t> ignored = {});
/// Refuses a positive count, which takes the place of the {} in `rule`.
void refuse_any(const char* who, const char* rule, const Tensor& count);
/// The same for the count of values that are not between 0 and 1.
void check_probabilities(const char* who, const char* rule, const Tensor& values);

}  // namespace spool::detail
