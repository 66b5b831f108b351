// Matrix products.
#include "targets/c/kernels/kernel.h"

// --- product_shape
// A is [m, k] and B is [k, n], with these strides.
typedef struct {
  size_t m, n, k, a_row, a_column, b_row, b_column;
} product_shape;

// Dtypes: f32 f64

// --- product_at: product_shape
static inline scalar TYPED(product_at)(const product_shape* shape, const scalar* a, const scalar* b,
                                       size_t row, size_t column) {
  scalar total = 0;
  for (size_t i = 0; i < shape->k; ++i) {
    total += a[row * shape->a_row + i * shape->a_column] * b[i * shape->b_row + column * shape->b_column];
  }
  return total;
}

// --- matmul: product_shape product_at
// `bias` may be null.
static void TYPED(matmul)(const product_shape* shape, const scalar* a, const scalar* b, const scalar* bias,
                          scalar* c) {
  for (size_t row = 0; row < shape->m; ++row) {
    for (size_t column = 0; column < shape->n; ++column) {
      *c++ = TYPED(product_at)(shape, a, b, row, column) + (bias != NULL ? bias[column] : 0);
    }
  }
}
