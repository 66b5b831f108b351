// Products as trees of multiplications. No division is involved, so all derivatives are right at zeros.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"

namespace spool {

using namespace detail;

namespace {

/// In f64, since a stretch of factors may overflow f32 where no product from the start does.
Tensor as_factors(const char* who, const Tensor& x) {
  require_dense(who, x);
  return x.to(is_floating(x.dtype()) ? DType::f64 : DType::i64);
}

Tensor as_products(const Tensor& products, DType dtype) {
  return is_floating(dtype) ? products.to(dtype) : products;
}

/// Keeps the dim.
Tensor product_along(Tensor factors, int64_t dim) {
  if (factors.size(dim) == 0) return sum(factors, dim, true) + 1;
  Tensor product = scalar_like(factors, 1);
  for (int64_t count = factors.size(dim); count > 0; count /= 2) {
    if (count % 2 == 1) product = slice(factors, dim, count - 1) * product;
    if (count > 1) factors = slice(factors, dim, 0, count - 1, 2) * slice(factors, dim, 1, count, 2);
  }
  return product;
}

}  // namespace

Tensor prod(const Tensor& x) { return prod(x, {}); }

Tensor prod(const Tensor& x, const DimList& dims, bool keepdim) {
  Tensor y = as_factors("prod", x);
  const DimSet reduced("prod", dims, x.dim());
  if (x.dim() == 0) return as_products(y.clone(), x.dtype());
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if (reduced.has(dim)) y = product_along(y, dim);
  }
  return as_products(reshape(y, reduced.reduced(x.shape(), keepdim)), x.dtype());
}

Tensor cumprod(const Tensor& x, int64_t dim) {
  Tensor y = as_factors("cumprod", x);
  dim = wrap_dim("cumprod", dim, x.dim());
  if (x.dim() == 0 || x.size(dim) < 2) return as_products(y.clone(), x.dtype());
  // Each element holds the product of the `reach` factors that end with its own.
  for (int64_t reach = 1; reach < x.size(dim); reach *= 2)
    y = cat({slice(y, dim, 0, reach), slice(y, dim, 0, -reach) * slice(y, dim, reach)}, dim);
  return as_products(y, x.dtype());
}

Tensor Tensor::prod() const { return spool::prod(*this); }
Tensor Tensor::prod(const DimList& dims, bool keepdim) const { return spool::prod(*this, dims, keepdim); }
Tensor Tensor::cumprod(int64_t dim) const { return spool::cumprod(*this, dim); }

}  // namespace spool
