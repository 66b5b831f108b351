// Needs spool::spool and each of its dependencies: an f64 product reaches OpenBLAS and OpenMP.
#include <spool/eigen.hpp>
#include <spool/format.hpp>
#include <spool/spool.hpp>

int main() {
  using namespace spool;
  const Tensor x = ones({2, 3}, DType::f64).requires_grad_();
  sum(matmul(x, ones({3, 4}, DType::f64))).backward();
  fmt::print("{}\n", x.grad());
  return sum(x.grad()).item<double>() == 24 ? 0 : 1;
}
