// The checks behind <spool/eigen.hpp>, which is not included, since Eigen is slow to compile.
#include <spool/ops/sparse.hpp>

#include <algorithm>

#include "ops/sparse/pattern.hpp"

namespace spool::detail {

void* eigen_data(const char* who, const Tensor& x, DType dtype, int64_t rank, bool writable) {
  require_defined(who, x);
  if (x.is_sparse()) fail(who, "needs a dense tensor; call to_dense() first, or use eigen_sparse()");
  if (x.dtype() != dtype) fail(who, "asked for {}, but the tensor holds {}", dtype, x.dtype());
  if (x.dim() != rank) fail(who, "needs a tensor of rank {}, got shape {}", rank, x.shape());
  if (writable && impl(x).storage->read_only) fail(who, "the tensor is read-only; ask for a const scalar");
  return const_cast<std::byte*>(values_of(who, x));
}

CsrArrays eigen_arrays(const Tensor& x, DType dtype, int64_t max_index) {
  sparse::require_csr("eigen_sparse", x);
  const CsrArrays arrays = csr_arrays(x.detach().to(Device::cpu));
  if (std::max({x.size(0), x.size(1), arrays.cols.numel()}) > max_index) {
    fail("eigen_sparse", "shape {} with {} entries needs a wider index type than one that ends at {}",
         x.shape(), arrays.cols.numel(), max_index);
  }
  return {arrays.row_ptr, arrays.cols, arrays.values.to(dtype)};
}

}  // namespace spool::detail
