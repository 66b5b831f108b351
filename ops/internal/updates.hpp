// The optimizers' updates. Each is one op that changes a parameter and its state in place.
//
// Inputs, in order; the first Op::updates of them are the results too:
//   parameter      f32 or f64
//   state arrays   as many as the rule keeps (see UpdateRule), each like the parameter. RMSprop takes all
//   three;
//                  one that its settings do not need is 0-d, and is not touched.
//   clock          if the rule has one: f64 [steps so far], for Adam [steps, beta1^steps, beta2^steps]
//   gradient       like the parameter; for a sliced op, the values of a sliced-sparse gradient
//   rate           f64 []
//   indices, count only for a sliced op: the gradient's other two parts
#pragma once
#include "core/internal/op.hpp"
#include "ops/internal/kernels/update.hpp"

namespace spool::detail {

using kernels::UpdateRule;

struct UpdateAttrs {
  UpdateRule rule = UpdateRule::sgd;
  double weight_decay = 0;     ///< Added to the gradient.
  double decoupled_decay = 0;  ///< AdamW's.
  double beta1 = 0;            ///< Also the momentum of SGD and RMSprop.
  double beta2 = 0;            ///< Also RMSprop's alpha.
  double dampening = 0;
  double eps = 0;
  double rate_decay = 0;  ///< Adagrad's.
  int64_t maximize = 0;
  int64_t nesterov = 0;
  int64_t centered = 0;
  int64_t dim = 0;  ///< Of a sliced op: what the indices run along.
};

extern const Op sgd_op, sgd_momentum_op, adam_op, adagrad_op, rmsprop_op;
/// These touch only the slices that the gradient names.
extern const Op sliced_sgd_op, sliced_adam_op, sliced_adagrad_op;

struct UpdateTraits {
  const Op* dense;
  const Op* sliced;  ///< Null if every element moves even where the gradient is 0.
  int state_arrays;
  int clock_size;  ///< 0 if there is no clock.
};
const UpdateTraits& traits_of(UpdateRule rule);
/// Whether `op` is one of the five dense updates.
bool is_dense_update(const Op& op);
/// False for an array that RMSprop's settings do not need.
constexpr bool uses_state_array(const UpdateAttrs& attrs, int array) {
  return attrs.rule != UpdateRule::rmsprop || array == 0 ||
         (array == 1 ? attrs.beta1 != 0 : attrs.centered != 0);
}

/// apply_op() for inputs that are known to fit each other and to be writable. Where it can, it runs the
/// kernel directly: on a small parameter, checking six inputs again would cost three times the update.
void apply_dense_update(Inputs inputs, const UpdateAttrs& attrs);

/// An update as a kernel captures it, for T float or double. A kernel that makes the gradient itself calls
/// begin() once, then `run` on each tile, in any order and on any thread.
template <class T>
struct Updater {
  explicit Updater(const UpdateAttrs& settings);
  /// Advances the clock. `updated` are the addresses of the op's results.
  kernels::UpdateStep<T> begin(void* const* updated, double rate) const noexcept;

  UpdateAttrs attrs;
  kernels::UpdateFn<T> run;
};

}  // namespace spool::detail
