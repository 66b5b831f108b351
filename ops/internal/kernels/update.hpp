// The optimizers' formulas, each as one pass over a parameter, its state and its gradient.
#pragma once
#include <cstdint>

namespace spool::kernels {

/// Beside each: the arrays of state that it keeps, in order.
enum class UpdateRule : int64_t {
  sgd,
  sgd_momentum,  ///< momentum_buffer
  adam,          ///< exp_avg, exp_avg_sq
  adagrad,       ///< sum
  rmsprop,       ///< square_avg, momentum_buffer, grad_avg
};
inline constexpr int update_rule_count = 5;
inline constexpr int max_state_arrays = 3;

/// One step of one parameter, with all that does not depend on the element worked out.
template <class T>
struct UpdateStep {
  T* parameter = nullptr;
  T* state[max_state_arrays] = {};  ///< Laid out as the parameter is. Null if not in use.

  T rate = 0;          ///< With Adam's first bias correction, or Adagrad's decay.
  T weight_decay = 0;  ///< This much of the parameter is added to the gradient.
  T shrink = 1;        ///< AdamW's factor on the parameter.
  T keep_first = 0;    ///< first = keep_first * first + take_first * gradient
  T take_first = 0;
  T keep_second = 0;  ///< second = keep_second * second + take_second * gradient^2
  T take_second = 0;
  T root_scale = 1;  ///< The divisor is sqrt(second) * root_scale + eps.
  T eps = 0;
  bool maximize = false;
  bool nesterov = false;
};

/// `rows` runs of `columns` contiguous elements. Strides are in elements.
struct UpdateTile {
  int64_t offset = 0;  ///< Of the first element, in the parameter and its state.
  int64_t columns = 0;
  int64_t rows = 1;
  int64_t stride = 0;
  int64_t gradient_stride = 0;
};

/// `gradient` points to the tile's first element. An element's result does not depend on the tiling.
template <class T>
using UpdateFn = void (*)(const UpdateStep<T>& step, const T* gradient, const UpdateTile& tile);

/// Plain SGD on the rows of a table that a batch used, without adding up their gradients first:
/// `table[indices[e]] -= rate * weights[e] * gradients[bag]` for each entry `e` of each bag.
template <class T>
struct RowDescent {
  T* table;
  int64_t width;
  const T* gradients;
  int64_t bags;
  const int64_t* bag_ptr;  ///< [bags + 1]. Null if each entry is a bag.
  const int64_t* indices;
  const T* weights;  ///< Null means ones.
  int64_t skipped;   ///< A row that stays as it is, or -1.
  T rate;
};
/// Changes only the table's rows [begin, end).
template <class T>
using RowDescentFn = void (*)(const RowDescent<T>& job, int64_t begin, int64_t end);

struct UpdateKernels {
  // Both are indexed by UpdateRule.
  UpdateFn<float> f32[update_rule_count];
  UpdateFn<double> f64[update_rule_count];
  RowDescentFn<float> descend_rows_f32;
  RowDescentFn<double> descend_rows_f64;
};
const UpdateKernels& update_kernels();
inline RowDescentFn<float> row_descent_kernel(float /*type*/) { return update_kernels().descend_rows_f32; }
inline RowDescentFn<double> row_descent_kernel(double /*type*/) { return update_kernels().descend_rows_f64; }

}  // namespace spool::kernels
