// The ops behind embedding and embedding_bag. None keeps the number of ids in its settings.
#pragma once
#include <optional>

#include "core/internal/op.hpp"

namespace spool::detail {

/// Of `embedding` alone, whose inputs are the table and the checked ids.
struct EmbeddingAttrs {
  int64_t padding;
  int64_t sparse_grad;
};

struct BagBoundsAttrs {
  int64_t padding;
  int64_t include_last_offset;
};
/// Inputs: ids, offsets. Results: i64 bounds [bags + 1]; the i64 divisors of a mean [bags, 1], which count
/// the ids other than `padding` and are at least 1. Fails on offsets that do not ascend from 0 within the
/// ids.
extern const Op bag_bounds_op;
struct OffsetRules {
  const char* starts_at_zero = "the first offset must be 0, got {}";
  const char* within_ids = "offset {} is beyond the {} ids";
  const char* ascend = "offsets must not decrease, got {} after {}";
};

/// The first two inputs of the ops below are the checked ids and their bounds.
struct BagAttrs {
  int64_t rows;     ///< Of the table.
  int64_t padding;  ///< An id that is in no bag.
  int64_t sparse_grad = 0;
};
/// Then: table; optionally weights. Result [bags, width]: each bag's sum of weights[i] * table[ids[i]].
extern const Op bag_sum_op;
/// Then: grads [bags, width]; optionally weights. Result [rows, width]: bag_sum_op's gradient for the table.
extern const Op bag_spread_op;
/// Then: table, grads. Result, like the ids: bag_sum_op's gradient for the weights.
extern const Op bag_dots_op;
/// Then: table. Results [bags, width]: the first maximum or NaN, and its i64 position in the flattened table.
/// An empty bag gives 0 and -1.
extern const Op bag_max_op;

/// Refuses a table that is not a dense matrix. Gives `padding_idx` counted from the start, or no_index.
int64_t check_table(const char* who, const Tensor& table, std::optional<int64_t> padding_idx);

}  // namespace spool::detail
