// The elements that are not zero. NaN and denormals count; -0.0 does not.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>

namespace spool {

/// The options of nonzero().
struct NonzeroOptions {
  std::optional<int64_t> size = {};  ///< Pads or cuts the result to this many rows, as compile() needs.
  int64_t fill = -1;                 ///< What it is padded with.
};

/// Their i64 coordinates, of shape [count, rank], in row-major order.
Tensor nonzero(const Tensor& x, const NonzeroOptions& options = {});
/// Another name for nonzero().
Tensor where(const Tensor& x, const NonzeroOptions& options = {});

/// Their number, as i64: in all, or along `dims`.
Tensor count_nonzero(const Tensor& x);
Tensor count_nonzero(const Tensor& x, const DimList& dims);

/// The elements of `x` where the boolean `mask` holds, in one dim. The two are broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);

}  // namespace spool
