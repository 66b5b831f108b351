// Attention that never holds all of its scores, and the parts of the definition that it shares.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool::detail {

struct AttentionAttrs {
  double scale;
  double dropout_p;
  int64_t is_causal;
};

/// The dims before the last two.
inline Shape heads_of(const Shape& shape) { return shape.erased(shape.rank() - 1).erased(shape.rank() - 2); }

/// `query key^T * scale`, with the masks added.
Tensor attention_scores(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal,
                        double scale);
/// Their softmax, with 0 for a query that may attend to no key.
Tensor attention_weights(const Tensor& scores);

/// Whether attend_in_blocks() takes these checked operands, and is the better way.
bool suits_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask);
Tensor attend_in_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                        const AttentionAttrs& attrs);

}  // namespace spool::detail
