#pragma once
#include <spool/core/tensor.hpp>

#include <optional>

namespace spool {

/// The options of scaled_dot_product_attention().
struct AttentionOptions {
  /// Broadcast to [..., queries, keys]. Boolean, true where a query may attend; or added to the scores.
  Tensor attn_mask = {};
  double dropout_p = 0;              ///< Applied whenever it is above 0: pass 0 outside training.
  bool is_causal = false;            ///< Query i attends to keys 0 to i only. It may be combined with a mask.
  std::optional<double> scale = {};  ///< By default 1 / sqrt(features).
  /// Grouped queries: key and value have fewer heads (dim -3), each of which serves a run of the query's.
  bool enable_gqa = false;
};

/// softmax(query key^T * scale + mask) value, for `query` [..., queries, features], `key` [..., keys,
/// features] and `value` [..., keys, value features]. A query that may attend to no key gives 0, and so does
/// its gradient.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace spool
