#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// What fills the border: a value, a mirror image, the edge, or the other end.
enum class PadMode { constant, reflect, replicate, circular };

/// The options of pad().
struct PadOptions {
  PadMode mode = PadMode::constant;  ///< What fills the border.
  Number value = 0;                  ///< For PadMode::constant.
};

/// `amounts` holds a pair, before and after, for the last dim, then one for the dim before it, and so on. A
/// negative amount cuts.
Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options = {});

}  // namespace spool
