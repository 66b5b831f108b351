#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

enum class PadMode { constant, reflect, replicate, circular };

struct PadOptions {
  PadMode mode = PadMode::constant;
  Number value = 0;  ///< For PadMode::constant.
};

/// `amounts` holds a pair, before and after, for the last dim, then one for the dim before it, and so on. A
/// negative amount cuts.
Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options = {});

}  // namespace spool
