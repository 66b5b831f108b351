// The union and the intersection of two patterns, and the arithmetic that rests on them.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/sparse.hpp>

#include <algorithm>

#include "core/internal/dtypes.hpp"
#include "ops/sparse/pattern.hpp"
#include "ops/sparse/rows.hpp"

namespace spool::detail::sparse {
namespace {

void check_merge(const Call& call, ResultTypes& results) {
  const auto& [form, keep] = call.attrs.as<MergeAttrs>();
  const int64_t first = call.in(1).numel;
  const int64_t second = call.in(3).numel;
  const int64_t capacity = keep == Keep::first  ? first
                           : keep == Keep::both ? std::min(first, second)
                                                : std::min(first + second, form.max_entries());
  results.add(form.extent_shape(), DType::i64);
  for (int array = 0; array < 3; ++array) results.add({capacity}, DType::i64);
}

void merge_rows(const Buffers& b, const int64_t* first_ptr, const int64_t* second_ptr, int64_t* row_ptr,
                Keep keep, Share share) {
  const int64_t* first = b.in<int64_t>(1);
  const int64_t* second = b.in<int64_t>(3);
  int64_t* indices = b.out<int64_t>(1);
  int64_t* in_first = b.out<int64_t>(2);
  int64_t* in_second = b.out<int64_t>(3);
  const bool keeps_first = keep != Keep::both;
  const bool keeps_second = keep == Keep::either;
  int64_t next = share.next;
  const auto put = [&](bool kept, int64_t index, int64_t i, int64_t j) {
    if (next < share.limit) {
      indices[next] = index;
      in_first[next] = i;
      in_second[next] = j;
    }
    next += kept;
  };
  for (int64_t row = share.begin; row < share.end; ++row) {
    int64_t i = first_ptr[row];
    int64_t j = second_ptr[row];
    const int64_t first_end = first_ptr[row + 1];
    const int64_t second_end = second_ptr[row + 1];
    while (i < first_end && j < second_end) {  // Which side is next cannot be predicted, so nothing branches.
      const int64_t has_first = first[i] <= second[j];
      const int64_t has_second = second[j] <= first[i];
      put(((has_first | keeps_second) & (has_second | keeps_first)) != 0, std::min(first[i], second[j]),
          i | (has_first - 1), j | (has_second - 1));
      i += has_first;
      j += has_second;
    }
    for (; keeps_first && i < first_end; ++i) put(true, first[i], i, -1);
    for (; keeps_second && j < second_end; ++j) put(true, second[j], -1, j);
    row_ptr[row + 1] = next;
  }
}

void choose_merge(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<MergeAttrs>();
  const bool csr = attrs.form.is_csr();
  const RowTargets targets(call, csr ? attrs.form.shape[0] : 1, 3 * (call.in(1).numel + call.in(3).numel));
  kernel.scratch_bytes = targets.scratch_bytes();
  kernel.set([=, keep = attrs.keep](const Buffers& b) {
    // The indices of a sliced tensor are one row.
    int64_t one_row[3][2] = {{0, *b.in<int64_t>(0)}, {0, *b.in<int64_t>(2)}, {}};
    const int64_t* first_ptr = csr ? b.in<int64_t>(0) : one_row[0];
    const int64_t* second_ptr = csr ? b.in<int64_t>(2) : one_row[1];
    int64_t* row_ptr = csr ? b.out<int64_t>() : one_row[2];
    build_rows(
        targets, b, row_ptr,
        [&](int64_t row) { return first_ptr[row] + (keep == Keep::either ? second_ptr[row] : 0); },
        [&](Share share) { merge_rows(b, first_ptr, second_ptr, row_ptr, keep, share); });
    if (!csr) *b.out<int64_t>() = row_ptr[1];
  });
}

using Binary = Tensor (*)(const Tensor&, const Tensor&);

/// `formula` at the places that are kept, for two tensors of one form.
Tensor combine(const Tensor& a, const Tensor& b, Keep keep, Binary formula) {
  const Pattern first = pattern_of(a);
  const Pattern second = pattern_of(b);
  if (first.is_same(second)) return assemble(first, formula(values(a), values(b)));
  const auto [pattern, in_a, in_b] = merge(first, second, keep);
  return assemble(pattern, formula(take_entries(a, in_a, pattern), take_entries(b, in_b, pattern)));
}

/// Refuses an `other` that cannot stand beside the sparse `x`.
void check_shapes(const char* who, const Tensor& x, const Tensor& other, bool may_broadcast) {
  const Shape shape = x.shape();
  if (other.shape() == shape) return;
  if (may_broadcast && !other.is_sparse() && broadcast_shapes(who, shape, other.shape()) == shape) return;
  fail(who, "has no sparse kernel for shapes {} and {}; call to_dense() first", shape, other.shape());
}

/// `formula` on the entries of `x` and the elements of `other` at their places.
Tensor on_pattern(const char* who, const Tensor& x, const Tensor& other, Binary formula) {
  check_shapes(who, x, other, true);
  // The gradient of a broadcast operand would be summed over the unused capacity too.
  if (other.dim() == 0 && !needs_history({other})) return with_values(x, formula(values(x), other));
  const DType dtype = result_dtype({x, other});
  return with_values(x, formula(values(x).to(dtype), values_at(other, x).to(dtype)));
}

Tensor add_mixed(const char* who, const Tensor& a, const Tensor& b) {
  const bool b_is_added = b.is_sparse() && (!a.is_sparse() || is_csr(b));
  const Tensor& x = b_is_added ? b : a;
  const Tensor& other = b_is_added ? a : b;
  check_shapes(who, x, other, false);
  const DType dtype = result_dtype({a, b});
  return add_to_dense(other.to_dense().to(dtype), x.to(dtype));
}

}  // namespace

constexpr Op merge_op = entries_op("sparse_merge", check_merge, choose_merge);
const OpRegistration sparse_merge_ops{&merge_op};

Merged merge(const Pattern& first, const Pattern& second, Keep keep) {
  // Positions for the first pattern must be as long as its own arrays.
  const auto apply = keep == Keep::first ? apply_all : apply_trimmed;
  const TensorList parts = apply(merge_op, {first.extent, first.indices, second.extent, second.indices},
                                 MergeAttrs{first.form, keep});
  return {{first.form, parts[0], parts[1]}, parts[2], parts[3]};
}

Tensor add(const Tensor& a, const Tensor& b) {
  return same_form(a, b) ? combine(a, b, Keep::either, operator+) : add_mixed("add", a, b);
}

Tensor sub(const Tensor& a, const Tensor& b) {
  if (same_form(a, b)) return combine(a, b, Keep::either, operator-);
  const DType dtype = result_dtype({a, b});
  return add_mixed("sub", a, b.is_sparse() ? with_values(b, -values(b).to(dtype)) : -b.to(dtype));
}

Tensor mul(const Tensor& a, const Tensor& b) {
  if (same_form(a, b)) return combine(a, b, Keep::both, operator*);
  const bool on_a = a.is_sparse() && !is_csr(b);
  return on_pattern("mul", on_a ? a : b, on_a ? b : a, operator*);
}

Tensor div(const Tensor& a, const Tensor& b) { return on_pattern("div", a, b, operator/); }

Tensor scale(const Tensor& x, Number factor) { return with_values(x, values(x) * factor); }

Tensor add_within_pattern(const char* who, const Tensor& target, const Tensor& x) {
  if (!same_form(target, x)) {
    fail(who,
         "a sparse target needs an operand of its layout and shape {}; see sparse_mask(), or call to_dense() "
         "first",
         target.shape());
  }
  if (check_writable(who, target, {x})) fail(who, "cannot write into a sparse tensor that needs a gradient");
  const Pattern pattern = pattern_of(target);
  if (!pattern.is_same(pattern_of(x))) {
    const Tensor merged = merge(pattern, pattern_of(x), Keep::either).pattern.extent;
    const int64_t outside = entry_count(who, merged) - entry_count(who, pattern.extent);
    if (outside > 0)
      fail(who, "{} entries lie outside the sparse target's pattern; use + or sparse_mask()", outside);
  }
  add_(values(target), values_at(x, pattern));
  return target;
}

}  // namespace spool::detail::sparse
