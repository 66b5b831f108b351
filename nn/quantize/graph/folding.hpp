// What a product or a sum can take in of the steps that follow it, and the constants of the int8 op that
// results.
#pragma once
#include <spool/ops/int8.hpp>

#include <cmath>
#include <optional>

#include "nn/quantize/graph/flow.hpp"

namespace spool::detail {

/// `clamp(prelu(x * gain + bias, slopes), low, high)`. The tensors are f64, with a value for each channel.
struct Epilogue {
  /// Takes in `step`, which reads `x`, if it can. `axis` is the channels' dim there, or -1 if there is none.
  bool take_in(const Flow& flow, const Flow::Step& step, Flow::Id x, int64_t axis);
  /// Of `x`'s channels, after a step that only moves values or picks the greatest; nothing after any other.
  static std::optional<int64_t> axis_after(const Flow& flow, const Flow::Step& step, int64_t axis);
  /// The codes of `low` and `high`.
  std::pair<int32_t, int32_t> bounds_on(const Quantization& grid) const;

  Tensor gain;
  Tensor bias;
  Tensor slopes;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

/// A weight with the gain in it, for inputs of this scale. No sum with its bias leaves an i32.
QWeight folded_weight(const Tensor& weight, const Epilogue& epilogue, double input_scale);

/// The 256 codes span the range, widened so that one of them is exactly 0.
Quantization grid_over(double low, double high);

}  // namespace spool::detail
