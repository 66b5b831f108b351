// Terms of a gradient that are small beside their total. Adding each as it comes would cost a pass over the
// total, and so make the backward pass of a loop quadratic.
#pragma once
#include "core/internal/node.hpp"
#include "ops/internal/embedding.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/slice.hpp"

namespace spool::detail {

/// Whether the node took a part of its first input, whose gradient is dense and zero elsewhere.
inline bool takes_a_part(const Node& node) {
  return &node.op == &slice_op || &node.op == &gather_op ||
         (node.attrs.is<EmbeddingAttrs>() && node.attrs.as<EmbeddingAttrs>().sparse_grad == 0);
}

/// Those that wait for one total, which is defined.
class LateTerms {
 public:
  /// In place of the backward rule of a node that takes_a_part().
  void hold_part(Node& node, Tensor& total);
  /// A gradient in the sliced layout.
  void hold_sparse(Tensor term);
  void add_to(Tensor& total);

 private:
  void add_parts_to(Tensor& total);

  std::vector<Attrs> places_;  ///< For each part, the settings of a slice or of a gather.
  TensorList parts_;           ///< For each, its gradient and the gather's index.
  int64_t held_elements_ = 0;
  TensorList sparse_sums_;  ///< Each is undefined or a sum of 2^i terms, so that merges are between equals.
};

}  // namespace spool::detail
