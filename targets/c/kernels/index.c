// gather and the spreads, whose indices have been checked before, and the checks on values.
#include "targets/c/kernels/kernel.h"

// --- all_within: index_at
static int all_within(const void* indices, size_t index_bytes, size_t count, int64_t last, int has_ignored,
                      int64_t ignored) {
  for (size_t i = 0; i < count; ++i) {
    const int64_t index = index_at(indices, index_bytes, i);
    if ((index < 0 || index > last) && !(has_ignored && index == ignored)) return 0;
  }
  return 1;
}

// --- is_finite_f32
// By its bits, which no fast-math flag can reason away.
static int is_finite_f32(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return (bits >> 23 & 0xFF) != 0xFF;
}

// --- is_finite_f64
static int is_finite_f64(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  return (bits >> 52 & 0x7FF) != 0x7FF;
}

// --- gather_shape
// From [outer, slots, inner], which has these strides, to [outer, count, inner].
typedef struct {
  size_t outer, count, inner, outer_stride, slot_stride, inner_stride, index_bytes;
  int64_t skipped;  // This index gives zeros.
} gather_shape;

// --- spread_shape
// From [outer, collection_size, inner] to [outer, size, inner], in `count` runs of slots.
typedef struct {
  size_t outer, size, collection_size, inner, count, run, to_bytes, from_bytes;
  int64_t skipped;  // Nothing is written for this index.
  int adds;
  int ors;  // The sum of booleans.
} spread_shape;

// Dtypes: f32 f64 i8 u8 i32 i64

// --- gather: gather_shape index_at
static void TYPED(gather)(const gather_shape* shape, const scalar* x, const void* indices, scalar* y) {
  for (size_t outer = 0; outer < shape->outer; ++outer) {
    for (size_t slot = 0; slot < shape->count; ++slot) {
      const int64_t index = index_at(indices, shape->index_bytes, slot);
      const size_t start = outer * shape->outer_stride + (size_t)index * shape->slot_stride;
      for (size_t i = 0; i < shape->inner; ++i) {
        *y++ = index == shape->skipped ? (scalar)0 : x[start + i * shape->inner_stride];
      }
    }
  }
}

// --- spread: spread_shape index_at add maximum
// Without `from`, the collection's slots are taken in order.
static void TYPED(spread)(const spread_shape* shape, scalar* x, const scalar* collection, const void* to,
                          const void* from) {
  for (size_t outer = 0; outer < shape->outer; ++outer) {
    for (size_t slot = 0; slot < shape->count; ++slot) {
      const int64_t index = index_at(to, shape->to_bytes, slot);
      if (index == shape->skipped) continue;
      const size_t origin = from != NULL ? (size_t)index_at(from, shape->from_bytes, slot) : slot;
      const scalar* source = collection + (outer * shape->collection_size + origin) * shape->inner;
      scalar* target = x + (outer * shape->size + (size_t)index) * shape->inner;
      for (size_t i = 0; i < shape->run * shape->inner; ++i) {
        target[i] = shape->adds  ? TYPED(add)(target[i], source[i])
                    : shape->ors ? TYPED(maximum)(target[i], source[i])
                                 : source[i];
      }
    }
  }
}

// --- scatter_reduce: mul maximum minimum
// From [outer, count, inner] into [outer, size, inner]. Direction 1 keeps the largest, -1 the smallest, 0 the
// product.
static void TYPED(scatter_reduce)(size_t outer, size_t size, size_t count, size_t inner, int direction,
                                  scalar* x, const scalar* source, const int64_t* to) {
  for (size_t slot = 0; slot < outer * count; ++slot) {
    scalar* held = x + (slot / count * size + (size_t)to[slot % count]) * inner;
    for (size_t i = 0; i < inner; ++i, ++source) {
      held[i] = direction > 0   ? TYPED(maximum)(held[i], *source)
                : direction < 0 ? TYPED(minimum)(held[i], *source)
                                : TYPED(mul)(held[i], *source);
    }
  }
}
