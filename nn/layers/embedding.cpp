#include "ops/internal/embedding.hpp"

#include <spool/nn/embedding.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

namespace spool::nn {
namespace {

Tensor new_table(const char* who, int64_t rows, int64_t width, std::optional<int64_t> padding_idx) {
  if (rows < 0 || width < 0) detail::fail(who, "sizes must not be negative, got {} and {}", rows, width);
  const Tensor table = randn({rows, width});
  const int64_t padding = detail::check_table(who, table, padding_idx);
  if (padding_idx) select(table, 0, padding).zero_();
  return table.requires_grad_();
}

std::string table_settings(const Tensor& table, std::optional<int64_t> padding_idx, bool sparse_grad) {
  std::string text = std::to_string(table.size(0)) + ", " + std::to_string(table.size(1));
  if (padding_idx) text += ", padding_idx=" + std::to_string(*padding_idx);
  if (sparse_grad) text += ", sparse_grad=true";
  return text;
}

}  // namespace

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(new_table("Embedding", num_embeddings, embedding_dim, options.padding_idx)), options_(options) {}

Tensor Embedding::forward(const Tensor& ids) const { return embedding(weight, ids, options_); }

void Embedding::members(Members& members) { members.parameter("weight", weight); }

std::string Embedding::settings() const {
  return table_settings(weight, options_.padding_idx, options_.sparse_grad);
}

EmbeddingBag::EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingBagOptions& options)
    : options_(options) {
  if (options.per_sample_weights.defined())
    detail::fail("EmbeddingBag", "give per_sample_weights to forward()");
  weight = new_table("EmbeddingBag", num_embeddings, embedding_dim, options.padding_idx);
}

Tensor EmbeddingBag::forward(const Tensor& ids, const Tensor& offsets,
                             const Tensor& per_sample_weights) const {
  EmbeddingBagOptions options = options_;
  options.per_sample_weights = per_sample_weights;
  return embedding_bag(weight, ids, offsets, options);
}

void EmbeddingBag::members(Members& members) { members.parameter("weight", weight); }

std::string EmbeddingBag::settings() const {
  constexpr const char* modes[] = {"sum", "mean", "max"};
  return table_settings(weight, options_.padding_idx, options_.sparse_grad) +
         ", mode=" + modes[static_cast<int>(options_.mode)] +
         (options_.include_last_offset ? ", include_last_offset=true" : "");
}

}  // namespace spool::nn
