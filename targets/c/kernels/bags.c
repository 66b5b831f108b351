// embedding_bag and its gradients, as ops/internal/embedding.hpp defines them. The ids have been checked.
#include "targets/c/kernels/kernel.h"

// --- bag_shape
typedef struct {
  size_t bags, width, id_bytes;
  int64_t padding;  // This id is in no bag.
} bag_shape;

// --- bag_bounds: bag_shape index_at
// Gives 0 unless the offsets ascend from 0 within the ids.
static int bag_bounds(const bag_shape* shape, const void* ids, int64_t id_count, const void* offsets,
                      size_t offset_bytes, size_t offset_count, int64_t* bounds, int64_t* divisors) {
  bounds[shape->bags] = shape->bags > 0 ? id_count : 0;
  for (size_t i = 0; i < offset_count; ++i) {
    bounds[i] = index_at(offsets, offset_bytes, i);
    if (bounds[i] > id_count || (i == 0 ? bounds[i] != 0 : bounds[i] < bounds[i - 1])) return 0;
  }
  for (size_t bag = 0; bag < shape->bags; ++bag) {
    int64_t size = 0;
    for (size_t i = (size_t)bounds[bag]; i < (size_t)bounds[bag + 1]; ++i)
      size += index_at(ids, shape->id_bytes, i) != shape->padding;
    divisors[bag] = size > 0 ? size : 1;
  }
  return 1;
}

// Dtypes: f32 f64

// --- bag_products: bag_shape index_at
// The sum of bags[bag] * weights[i] * table[ids[i]] over the ids of each bag, differentiated by the operand
// that `by` numbers, of these three. `out` takes that one's place, and starts as zeros. Null counts as ones.
static void TYPED(bag_products)(const bag_shape* shape, int by, const void* ids, const int64_t* bounds,
                                const scalar* bags, const scalar* weights, const scalar* table, scalar* out) {
  for (size_t bag = 0; bag < shape->bags; ++bag) {
    for (size_t i = (size_t)bounds[bag]; i < (size_t)bounds[bag + 1]; ++i) {
      const int64_t id = index_at(ids, shape->id_bytes, i);
      for (size_t j = 0; id != shape->padding && j < shape->width; ++j) {
        const size_t at[3] = {bag * shape->width + j, i, (size_t)id * shape->width + j};
        out[at[by]] += (bags != NULL ? bags[at[0]] : 1) * (weights != NULL ? weights[i] : 1) *
                       (table != NULL ? table[at[2]] : 1);
      }
    }
  }
}

// --- bag_max: bag_shape index_at is_nan
static void TYPED(bag_max)(const bag_shape* shape, const void* ids, const int64_t* bounds,
                           const scalar* table, scalar* out, int64_t* places) {
  for (size_t at = 0; at < shape->bags * shape->width; ++at) {
    const size_t bag = at / shape->width;
    out[at] = 0;
    places[at] = -1;
    for (size_t i = (size_t)bounds[bag]; i < (size_t)bounds[bag + 1] && !TYPED(is_nan)(out[at]); ++i) {
      const int64_t id = index_at(ids, shape->id_bytes, i);
      const size_t place = (size_t)id * shape->width + at % shape->width;
      if (id == shape->padding || (places[at] >= 0 && table[place] <= out[at])) continue;
      out[at] = table[place];
      places[at] = (int64_t)place;
    }
  }
}
