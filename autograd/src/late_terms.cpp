#include "autograd/src/late_terms.hpp"

#include <spool/ops/arithmetic.hpp>

#include "core/internal/apply.hpp"

namespace spool::detail {
namespace {

const std::vector<Attrs>& places_in(const Attrs& attrs) {
  return *static_cast<const std::vector<Attrs>*>(attrs.owner.get());
}

/// Inputs: the total, and then the parts as LateTerms holds them. Their places are the attrs' owner.
TensorList add_parts(Inputs in, const Attrs& attrs) {
  const Tensor total = in[0].clone();
  size_t next = 1;
  for (const Attrs& place : places_in(attrs)) {
    const Tensor &gradient = in[next], &index = in[next + 1];
    next += 2;
    if (!index.defined()) {
      add_(apply_op(slice_op, {total}, place), gradient);
      continue;
    }
    const auto [dim, skipped] = place.as<GatherAttrs>();
    apply_op(spread_op, {total, gradient, index, Tensor()},
             SpreadAttrs{.who = "spread_for_gather", .dim = dim, .accumulate = true, .skipped = skipped});
  }
  return {total};
}

void add_parts_backward(Backward& b) {
  b.set(0, b.grad());
  size_t next = 1;
  for (const Attrs& place : places_in(b.attrs())) {
    if (b.wants(next)) {
      b.set(next, b.has(next + 1) ? gather_unchecked(b.grad(), b.input(next + 1), place.as<GatherAttrs>())
                                  : apply_op(slice_op, {b.grad()}, place));
    }
    next += 2;
  }
}

constexpr Op add_parts_op{
    .name = "add_parts", .decompose = add_parts, .backward = add_parts_backward, .saves_inputs = all_bits};
const OpRegistration late_terms_ops{&add_parts_op};

}  // namespace

void LateTerms::hold_part(Node& node, Tensor& total) {
  TensorList no_gradients;
  const Backward b(node, no_gradients);
  parts_.push_back(b.grad());
  parts_.push_back(b.input(1));
  places_.push_back(node.attrs.is<EmbeddingAttrs>() ? GatherAttrs{0, node.attrs.as<EmbeddingAttrs>().padding}
                                                    : node.attrs);
  // Parts that outweigh the total have paid for a pass over it, and are not kept from being freed any longer.
  held_elements_ += impl(b.grad()).type.numel;
  if (held_elements_ > impl(total).type.numel) add_parts_to(total);
}

void LateTerms::hold_sparse(Tensor term) {
  size_t level = 0;
  for (; level < sparse_sums_.size() && sparse_sums_[level].defined(); ++level)
    term = std::exchange(sparse_sums_[level], {}) + term;
  if (level == sparse_sums_.size()) sparse_sums_.emplace_back();
  sparse_sums_[level] = std::move(term);
}

void LateTerms::add_to(Tensor& total) {
  Tensor sparse;
  for (const Tensor& sum : sparse_sums_) {
    if (sum.defined()) sparse = sparse.defined() ? sum + sparse : sum;
  }
  if (sparse.defined()) total = total + sparse;
  if (!places_.empty()) add_parts_to(total);
}

void LateTerms::add_parts_to(Tensor& total) {
  Attrs attrs;
  attrs.owner = std::make_shared<std::vector<Attrs>>(std::exchange(places_, {}));
  TensorList inputs{total.to_dense()};
  inputs.insert(inputs.end(), parts_.begin(), parts_.end());
  total = apply_op(add_parts_op, inputs, attrs);
  parts_.clear();
  held_elements_ = 0;
}

}  // namespace spool::detail
