// f32 attention, a tile of the scores at a time, on one thread. No size may be 0.
#pragma once
#include <spool/core/shape.hpp>

#include <cstdint>

namespace spool::kernels {

struct AttentionProblem {
  /// The last three are for the backward pass. The mask and the random key may be null.
  enum Input { query, key, value, mask, random_key, output, statistics, grad, input_count };
  /// Of queries and of keys: a tile of scores is l1_share, and a row of it is the product's widest panel.
  static constexpr int64_t tile = 64;

  Shape heads;                 ///< The dims before the last two.
  Shape strides[input_count];  ///< Along those dims, and then the last two.
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t features = 0;
  int64_t value_features = 0;
  float scale = 1;
  int32_t dropout_threshold = 0;  ///< As dropout_op has them.
  float dropout_scale = 1;
  bool causal = false;
  bool boolean_mask = false;
};

/// Results are contiguous, with a matrix for each head. Tasks write disjoint parts of them.
struct AttentionKernel {
  int64_t (*scratch_bytes)(const AttentionProblem&);  ///< A multiple of 64.
  void (*run)(const AttentionProblem&, void* const* inputs, void* const* results, void* scratch,
              int64_t begin, int64_t end);
};

struct AttentionKernels {
  /// A task is a tile of one head's queries. Results: the output, and as statistics each query's largest
  /// score and the total of exp(score - largest). One log-sum-exp would round the total away beside a mask of
  /// -1e9.
  AttentionKernel forward;
  /// A task is a head. Results: the gradients of query, key and value.
  AttentionKernel backward;
};
const AttentionKernels& attention_kernels();

}  // namespace spool::kernels
