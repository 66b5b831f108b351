// The one door that every op goes through: it checks, allocates, runs or captures, and records the history.
#pragma once
#include "core/internal/node.hpp"
#include "core/internal/op.hpp"

namespace spool::detail {

/// The first result, or an undefined tensor if the op has none. Not named apply: lookup would find
/// std::apply.
Tensor apply_op(const Op& op, Inputs inputs, const Attrs& attrs = {});
TensorList apply_all(const Op& op, Inputs inputs, const Attrs& attrs = {});

/// Writes the op's one result into `target`, which has its shape and dtype and may be an input. No history is
/// recorded: call check_writable() first, and take another route if it says that a gradient is involved.
void apply_into(const Op& op, const Tensor& target, Inputs inputs, const Attrs& attrs = {});

/// Refuses a target that is read-only or overlaps itself, and, while gradients are recorded, a leaf that
/// needs one or a view that would. True if the write must enter the history, as
/// `target.copy_(f(target.clone()))` does.
bool check_writable(const char* who, const Tensor& target, Inputs sources);

/// Refuses an in-place op's result that has another shape than its target, or a higher kind of dtype.
void require_fit(const char* who, const Tensor& target, const Tensor& result);

/// Whether an op on these inputs would enter the history.
bool needs_history(Inputs inputs);

/// Refuses an undefined tensor in the name of `who`.
inline void require_defined(const char* who, const Tensor& tensor) {
  if (!tensor.defined()) fail(who, "got an undefined tensor");
}

}  // namespace spool::detail
