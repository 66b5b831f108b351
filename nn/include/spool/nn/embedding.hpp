// Tables of trained vectors. Their rows start from a standard normal distribution, and a padding row from 0.
#pragma once
#include <spool/nn/module.hpp>
#include <spool/ops/embedding.hpp>

namespace spool::nn {

/// See embedding().
class Embedding : public Layer<Embedding> {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& ids) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< [num_embeddings, embedding_dim]

 private:
  EmbeddingOptions options_;
};

/// See embedding_bag(). The weights of the ids are an argument of forward(), not an option.
class EmbeddingBag : public Layer<EmbeddingBag> {
 public:
  EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingBagOptions& options = {});
  /// Without offsets, each row of the 2-D `ids` is one bag.
  Tensor forward(const Tensor& ids, const Tensor& offsets = {}, const Tensor& per_sample_weights = {}) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< [num_embeddings, embedding_dim]

 private:
  EmbeddingBagOptions options_;
};

}  // namespace spool::nn
