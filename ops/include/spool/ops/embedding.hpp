// Look-ups in a table of [count, width], by i32 or i64 ids.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>

namespace spool {

/// The options of embedding().
struct EmbeddingOptions {
  std::optional<int64_t> padding_idx = {};  ///< A row that gets no gradient; negative counts from the end.
  bool sparse_grad = false;                 ///< The table's gradient holds only the rows that were used.
};

/// The rows of `table`, of shape [the shape of ids, width].
Tensor embedding(const Tensor& table, const Tensor& ids, const EmbeddingOptions& options = {});

/// How the rows of a bag are combined.
enum class BagMode { sum, mean, max };

/// The options of embedding_bag().
struct EmbeddingBagOptions {
  BagMode mode = BagMode::mean;             ///< How the rows of a bag are combined.
  Tensor per_sample_weights = {};           ///< One factor per id, for BagMode::sum.
  bool include_last_offset = false;         ///< The last offset ends the last bag instead of starting one.
  std::optional<int64_t> padding_idx = {};  ///< An id that is left out of every bag.
  bool sparse_grad = false;                 ///< As for embedding(); not with BagMode::max.
};

/// The sum, mean or maximum of each bag's rows, of shape [bags, width]; an empty bag gives zeros. Bag `i`
/// holds the ids from `offsets[i]` up to the next offset. A compiled step takes any number of ids with one
/// recording.
Tensor embedding_bag(const Tensor& table, const Tensor& ids, const Tensor& offsets,
                     const EmbeddingBagOptions& options);
#if __GNUC__ == 11
// It would take {.per_sample_weights = w} for the offsets, but deduces no type from braces.
template <std::convertible_to<Tensor> Offsets>
Tensor embedding_bag(const Tensor& table, const Tensor& ids, const Offsets& offsets) {
  return embedding_bag(table, ids, offsets, {});
}
#else
Tensor embedding_bag(const Tensor& table, const Tensor& ids, const Tensor& offsets,
                     const EmbeddingBagOptions& options = {});
#endif
/// Each row of the 2-D `ids` is one bag.
Tensor embedding_bag(const Tensor& table, const Tensor& ids, const EmbeddingBagOptions& options = {});

}  // namespace spool
