// Products, through cuBLAS.
#pragma once
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/copy.hpp"
#include "targets/cuda/kernels/elements.cuh"
#include "targets/cuda/step_kernels.hpp"

namespace spool::detail::gpu {
namespace {

/// Row-major matrices are the transposes of column-major ones, so BLAS gets the two factors swapped.
using Factor = driver::Gemm::Factor;

/// `count` row-major products [m, k] x [k, n].
struct Products {
  int64_t m, n, k, count;
};

/// Room for cuBLAS to cut a long sum into parts.
std::span<std::byte> product_workspace(Job& job, const Products& products) {
  const int64_t bytes =
      std::clamp<int64_t>(64 * products.m * products.n, int64_t{64} << 10, int64_t{4} << 20);
  auto* memory = job.scratch<std::byte>(bytes);
  return {memory, static_cast<size_t>(bytes)};
}

/// cuBLAS knows no gate, so `c` must be a temporary.
void multiply(Job& job, const Products& products, const Factor& a, const Factor& b, float* c,
              std::span<std::byte> workspace) {
  job.multiply_adds += products.m * products.n * products.k * products.count;
  if (job.measuring) return;
  driver::multiply({products.n, products.m, products.k, products.count, b, a, c, workspace.data(),
                    static_cast<int64_t>(workspace.size())});
}

/// Input `i` as BLAS takes it: where it lies if its strides allow that, and otherwise as a copy.
Factor factor_of(Job& job, size_t i, bool transposed) {
  const Operand& given = job.call.in(i);
  const float* data = job.in<float>(i);
  Shape shape = job.call.out().shape;
  const int64_t row = shape.rank() - 2;
  const int64_t rows = shape[row] = given.shape[given.rank() - 2];
  const int64_t columns = shape[row + 1] = given.shape.back();
  const Shape strides = broadcast_strides(given, shape);
  const Walk batch(shape.replaced(row, 1).replaced(row + 1, 1), {strides});
  const int64_t down = strides[row], across = strides[row + 1];
  if (batch.is_flat() && (columns == 1 || across == 1) && (rows == 1 || down >= columns))
    return {data, transposed, rows == 1 ? columns : down, batch.stride()};
  if (batch.is_flat() && (rows == 1 || down == 1) && (columns == 1 || across >= rows))
    return {data, !transposed, columns == 1 ? rows : across, batch.stride()};
  const bool shared = batch.is_flat() && batch.stride() == 0;
  for (int64_t dim = 0; shared && dim < row; ++dim) shape[dim] = 1;
  auto* packed = job.scratch<float>(shape.numel());
  const Strided source{data, Operand(shape, strides, DType::f32)};
  map_elements(job, {source, {packed, Operand(shape, DType::f32)}}, 1, {{&copy_op, {}, {0}, 1}});
  return {packed, transposed, columns, shared ? 0 : rows * columns};
}

void multiply_inputs(Job& job, const ProductAttrs& attrs) {
  const Operand &left = job.call.in(0), &result = job.call.out();
  float* c = job.out<float>();
  Products products{result.shape[result.rank() - 2], result.shape.back(),
                    left.shape[left.rank() - 1 - attrs.transposes_a], 1};
  if (products.k == 0) return fill_with(job, result_of(job), result.numel);
  products.count = result.numel / (products.m * products.n);
  const Factor a = factor_of(job, 0, attrs.transposes_a != 0);
  const Factor b = factor_of(job, 1, attrs.transposes_b != 0);
  if (b.batch_stride == 0 && !a.transposed && a.batch_stride == products.m * a.leading)
    products.m *= std::exchange(products.count, 1);
  multiply(job, products, a, b, c, product_workspace(job, products));
}

void run_product(Job& job) {
  const auto attrs = &job.call.op == &activated_product_op
                         ? job.call.attrs.as<ActivatedProductAttrs>()
                         : ActivatedProductAttrs{job.call.attrs.as<ProductAttrs>(), &relu_op};
  multiply_inputs(job, attrs.product);
  if (!job.call.has(2)) return;
  const Strided sums{job.result(), job.call.out()}, bias{job.input(2), job.call.in(2)};
  if (&job.call.op == &product_op)
    return map_elements(job, {sums, bias, sums}, 2, {{&add_op, {}, {0, 1}, 2}});
  map_elements(job, {sums, bias, sums}, 2,
               {{&add_op, {}, {0, 1}, 3}, {attrs.activation, attrs.parameters, {3}, 2}});
}

constexpr KernelRow product_kernels[] = {
    {&product_op, run_product}, {&product_relu_op, run_product}, {&activated_product_op, run_product}};

}  // namespace
}  // namespace spool::detail::gpu
