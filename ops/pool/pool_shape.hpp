#pragma once
#include "ops/internal/pool.hpp"
#include "ops/pool/kernels/pool.hpp"

namespace spool::detail {

/// A pool's settings as the CPU's kernels take them.
inline kernels::PoolShape pool_shape(const PoolAttrs& attrs) {
  const auto axis = [&](int64_t Size2d::*side) {
    const Windows& windows = attrs.windows;
    return kernels::PoolAxis{attrs.image.*side,    attrs.result.*side,    windows.size.*side,
                             windows.stride.*side, windows.padding.*side, windows.dilation.*side};
  };
  return {axis(&Size2d::height), axis(&Size2d::width), attrs.averaging == Averaging::with_padding,
          attrs.averaging == Averaging::adaptive};
}

}  // namespace spool::detail
