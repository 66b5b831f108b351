#pragma once
#include <spool/ops/attention.hpp>

namespace spool::detail {

struct Attention {
  Tensor output;
  Tensor weights;  ///< [..., queries, keys], after dropout. It may be undefined unless it is needed.
};
/// scaled_dot_product_attention, with errors in the name of `who`.
Attention attend(const char* who, const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options, bool need_weights);

}  // namespace spool::detail
