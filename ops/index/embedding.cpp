#include "ops/internal/embedding.hpp"

#include <spool/ops/embedding.hpp>

#include "ops/internal/checks.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {
namespace {

TensorList compose_embedding(Inputs in, const Attrs& /*attrs*/) {
  return {gather_unchecked(in[0], in[1], {0})};
}

void embedding_backward(Backward& b) {
  const auto [padding, sparse_grad] = b.attrs().as<EmbeddingAttrs>();
  b.set(0, sparse_grad != 0
               ? sparse::rows_gradient(b.shape(0), b.input(1), b.grad(), padding)
               : gather_adjoint(b.shape(0), b.grad(), b.input(1), {.dim = 0, .skipped = padding}));
}

constexpr Op embedding_op{.name = "embedding",
                          .decompose = compose_embedding,
                          .backward = embedding_backward,
                          .saves_inputs = bits(1),
                          .strided = true,
                          .keeps_half = true,
                          .any_length = true};
const OpRegistration embedding_ops{&embedding_op};

}  // namespace

int64_t check_table(const char* who, const Tensor& table, std::optional<int64_t> padding_idx) {
  require_dense(who, table);
  if (table.dim() != 2) fail(who, "the table must be [count, width], got {}", table.shape());
  if (!padding_idx) return no_index;
  const int64_t rows = table.size(0);
  if (*padding_idx < -rows || *padding_idx >= rows) {
    fail(who, "padding_idx {} is out of range for {} rows", *padding_idx, rows);
  }
  return *padding_idx < 0 ? *padding_idx + rows : *padding_idx;
}

}  // namespace spool::detail

spool::Tensor spool::embedding(const Tensor& table, const Tensor& ids, const EmbeddingOptions& options) {
  constexpr const char* who = "embedding";
  const int64_t padding = detail::check_table(who, table, options.padding_idx);
  detail::require_dense(who, ids);
  detail::check_indices(who, ids, table.size(0));
  return detail::apply_op(detail::embedding_op, {table, ids},
                          detail::EmbeddingAttrs{padding, options.sparse_grad});
}
