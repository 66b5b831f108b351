// A sparse tensor is a pattern and a dense tensor of values. Most sparse ops work out a new pattern, and
// leave the values and their gradient to a few ops on dense tensors.
#pragma once
#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "ops/internal/sparse/dispatch.hpp"
#include "ops/internal/sparse/kernel_ops.hpp"

namespace spool::detail::sparse {

/// Where the entries are. Nobody may ask `indices` for its length, which a recording would then depend on.
struct Pattern {
  /// Whether both are one pattern, judging by their handles alone.
  bool is_same(const Pattern& other) const {
    return extent.is_same(other.extent) && indices.is_same(other.indices);
  }

  Form form;
  Tensor extent;
  Tensor indices;
};
Pattern pattern_of(const Tensor& x);
/// For a backward rule whose op has a Form as its settings, and saved extent and indices as inputs 1 and 2.
Pattern saved_pattern(const Backward& b);

/// Refuses a tensor that is not CSR.
void require_csr(const char* who, const Tensor& x);
/// Whether both are sparse, with one shape, layout and sliced dim.
bool same_form(const Tensor& a, const Tensor& b);

Tensor assemble(const Pattern& pattern, const Tensor& values);
/// The elements of `x`, of any layout, at the pattern's places.
Tensor values_at(const Tensor& x, const Pattern& pattern);
/// `x` without what lies outside the pattern, as the gradient of a sparse tensor must be.
inline Tensor restricted(const Tensor& x, const Pattern& pattern) {
  return assemble(pattern, values_at(x, pattern));
}
/// The entries of `x` at `positions`, one for each entry of `pattern`.
Tensor take_entries(const Tensor& x, const Tensor& positions, const Pattern& pattern);

/// Dense: `x` summed over the dims that `shape` would be broadcast along.
Tensor sum_to(const Tensor& x, const Shape& shape);
/// Dense: `dense + x`, of one shape and dtype.
Tensor add_to_dense(const Tensor& dense, const Tensor& x);

/// The number of entries. Refused, in the name of `who`, during a recording.
int64_t entry_count(const char* who, const Tensor& extent);

/// In eager code, cuts a fresh `array` to the entries that there are, so that later ops cost no more than
/// those.
void trim(const Tensor& array, const Tensor& extent);
/// The results of an op that makes an extent and then arrays by entry, trimmed.
TensorList apply_trimmed(const Op& op, Inputs inputs, const Attrs& attrs = {});
/// The same for an op that eager code lets count first.
TensorList apply_counted(const Op& op, Inputs inputs, CountedAttrs attrs);
/// For Op::compose: the sparse tensor with these three parts.
TensorList from_parts(const Form& form, const TensorList& parts);

struct Merged {
  Pattern pattern;
  Tensor in_first;  ///< Positions.
  Tensor in_second;
};
/// The two have one form.
Merged merge(const Pattern& first, const Pattern& second, Keep keep);

/// An op on whole sparse tensors, whose rule reads these inputs, if any.
constexpr Op composed_op(const char* name, decltype(Op::decompose) compose, void (*rule)(Backward&),
                         uint32_t inputs = 0) {
  return {.name = name,
          .decompose = compose,
          .backward = rule,
          .saves_inputs = inputs,
          .keeps_half = true,
          .sparse = true};
}

/// A kernel on their parts, for any count of entries.
constexpr Op entries_op(const char* name, decltype(Op::check) check, decltype(Op::choose) choose) {
  return {.name = name, .check = check, .choose = choose, .any_length = true};
}

}  // namespace spool::detail::sparse
