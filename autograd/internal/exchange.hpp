// Where a back end for several processes combines their gradients.
#pragma once
#include "autograd/internal/tape.hpp"

namespace spool::detail {

/// Replaces what one backward() has found, before any of it is added to a grad().
using GradientExchange = void (*)(std::span<LeafGradient> found);

/// For the calling thread; null for none. Compiled steps that call backward() then record again.
void set_gradient_exchange(GradientExchange exchange);

}  // namespace spool::detail
