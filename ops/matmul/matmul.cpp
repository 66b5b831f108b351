#include "ops/internal/matmul.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <numeric>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/sparse/dispatch.hpp"
#include "ops/matmul/kernels/gemm_f64.hpp"

namespace spool::detail {
namespace {

/// The last two dims of an operand, as the product reads them.
struct Matrix {
  Matrix(const Operand& operand, int64_t transposed) {
    const int64_t row = operand.rank() - 2 + transposed, column = operand.rank() - 1 - transposed;
    rows = operand.shape[row];
    columns = operand.shape[column];
    strides = {operand.strides[row], operand.strides[column]};
  }
  int64_t rows;
  int64_t columns;
  kernels::MatrixStrides strides;
};

/// The size and the broadcast stride of the leading dim that is `place` dims before the matrix.
int64_t leading_size(const Operand& operand, int64_t place) {
  return place + 2 < operand.rank() ? operand.shape[operand.rank() - 3 - place] : 1;
}
int64_t leading_stride(const Operand& operand, int64_t place) {
  return leading_size(operand, place) == 1 ? 0 : operand.strides[operand.rank() - 3 - place];
}

int64_t broadcast_size(const Operand& a, const Operand& b, int64_t place) {
  return leading_size(leading_size(a, place) == 1 ? b : a, place);
}

/// The public functions have checked the operands, in their own names and with the shapes that they got.
void check_product(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<ProductAttrs>();
  const Operand &a = call.in(0), &b = call.in(1);
  Shape shape;
  for (int64_t place = std::max(a.rank(), b.rank()) - 3; place >= 0; --place) {
    shape.push_back(broadcast_size(a, b, place));
  }
  shape.push_back(Matrix(a, attrs.transposes_a).rows);
  shape.push_back(Matrix(b, attrs.transposes_b).columns);
  results.add(shape, a.dtype);
}

/// What it costs to cut one product among cores. Its two smaller matrices travel between their caches. So
/// does half of the largest, which the next product cuts the other way, unless no cache holds it anyway.
/// The figures are rough: 20 GB/s between cores, a cache of 1.6 MB, and a thread that wakes up.
int64_t nanoseconds_between_cores(const kernels::GemmShape& shape) {
  constexpr int64_t elements_per_nanosecond = 5, cached_elements = 400'000, start_up = 4'000;
  const int64_t a = shape.m * shape.k, b = shape.k * shape.n, c = shape.m * shape.n,
                largest = std::max({a, b, c});
  const int64_t staying = largest <= cached_elements ? largest / 2 : largest;
  return start_up + (a + b + c - staying) / elements_per_nanosecond;
}

/// `operands_at(buffers, offsets)` gives the operands of one product of the batch.
template <class Gemm, class OperandsAt>
void set_kernel(const Call& call, Kernel& kernel, const OperandsAt& operands_at) {
  const ProductBatch batch(call);
  const Gemm gemm(batch.shape);
  const ProductWorkers workers(batch, gemm.nanoseconds, gemm.scratch_bytes);
  kernel.scratch_bytes = workers.count * workers.scratch_stride;
  kernel.multiply_adds = call.out().numel * batch.shape.k;
  if (batch.count == 1 && workers.count == 1) {
    kernel.set([=](const Buffers& buffers) { gemm.run(operands_at(buffers, {}), buffers.scratch); });
    return;
  }
  // Products are cut only if whole ones would not share out evenly: with eight each, to within an eighth.
  const int64_t parts = batch.count >= int64_t{8} * workers.count
                            ? 1
                            : workers.count / std::gcd<int64_t>(batch.count, workers.count);
  kernel.set([=](const Buffers& buffers) {
    parallel_for(workers.count, batch.count * parts, [&](int64_t begin, int64_t end, int worker) {
      void* scratch = workers.scratch_of(buffers, worker);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t index = parts == 1 ? task : task / parts;
        gemm.run(operands_at(buffers, batch.offsets(index)), scratch, task - index * parts, parts);
      }
    });
  });
}

void choose_product(const Call& call, Kernel& kernel) {
  if (call.out().dtype == DType::f32) return choose_f32_product(call, kernel, false);
  const bool has_bias = call.has(2);
  set_kernel<kernels::GemmF64>(call, kernel, [=](const Buffers& buffers, ProductBatch::Offsets at) {
    return kernels::GemmOperandsF64{buffers.in<double>(0) + at.a, buffers.in<double>(1) + at.b,
                                    buffers.out<double>() + at.c, has_bias ? buffers.in<double>(2) : nullptr};
  });
}

/// All leading dims as more rows.
Tensor stack_rows(const Tensor& x) { return x.dim() == 2 ? x : flatten(x, 0, -2); }

Tensor product_with_half(const Tensor& a, const Tensor& b, bool transposes_b, const Tensor& bias) {
  const bool is_view = !b.is_contiguous() && b.strides()[0] == 1;
  const Tensor y = apply_op(half_product_op,
                            {stack_rows(a).to(DType::f32), is_view ? transpose(b, 0, 1) : b,
                             bias.defined() ? bias.to(DType::f32) : bias},
                            ProductAttrs{0, transposes_b != is_view});
  return reshape(y, a.shape().replaced(a.dim() - 1, y.size(1))).to(a.dtype());
}

Tensor product(const Tensor& a, bool transposes_a, const Tensor& b, bool transposes_b,
               const Tensor& bias = {}) {
  if (is_half(impl(b).type.dtype) && b.dim() == 2 && !transposes_a && a.numel() > 0 && b.numel() > 0)
    return product_with_half(a, b, transposes_b, bias);
  return apply_op(product_op, {a, b, bias}, ProductAttrs{transposes_a, transposes_b});
}

/// Each gradient is one product that comes out in its operand's own layout.
void product_backward(Backward& backward) {
  const auto& attrs = backward.attrs().as<ProductAttrs>();
  const bool turned_a = attrs.transposes_a != 0, turned_b = attrs.transposes_b != 0;
  const Tensor& grad = backward.grad();
  if (backward.wants(0)) {
    const Tensor b = backward.input(1);
    backward.set(0, turned_a ? product(b, turned_b, grad, true) : product(grad, false, b, !turned_b));
  }
  if (backward.wants(1)) {
    // A matrix that a whole batch shares gets one long product, and not many to add up.
    const bool shared = backward.shape(1).rank() == 2 && !turned_a;
    const Tensor a = shared ? stack_rows(backward.input(0)) : backward.input(0);
    const Tensor rows = shared ? stack_rows(grad) : grad;
    backward.set(1, turned_b ? product(rows, true, a, turned_a) : product(a, !turned_a, rows, false));
  }
  if (backward.wants(2)) backward.set(2, grad);
}

void require_same_floating(const char* who, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) fail(who, "dtypes differ: {} and {}", a.dtype(), b.dtype());
  require_floating(who, a.dtype());
}

void require_vectors(const char* who, const Tensor& a, const Tensor& b) {
  require_defined(who, a);
  require_defined(who, b);
  if (a.dim() != 1 || b.dim() != 1) fail(who, "needs two vectors, got {} and {}", a.shape(), b.shape());
}

/// Whether this is the transpose of a row-major matrix. The product then takes that matrix, so that the
/// gradient of a transposed parameter is row-major too.
bool is_turned(const Tensor& x) {
  if (!x.requires_grad() || x.is_contiguous()) return false;
  const Shape strides = x.strides();
  return strides[strides.rank() - 2] == 1 && strides.back() > 1;
}

Tensor multiply_matrices(const Tensor& a, const Tensor& b) {
  const bool turned_a = is_turned(a) && a.dim() <= b.dim(), turned_b = is_turned(b);
  return product(turned_a ? transpose(a, -2, -1) : a, turned_a, turned_b ? transpose(b, -2, -1) : b,
                 turned_b);
}

}  // namespace

constexpr Op product_op{.name = "matmul",
                        .check = check_product,
                        .choose = choose_product,
                        .backward = product_backward,
                        .saves_inputs = bits(0, 1),
                        .strided = true};
const OpRegistration product_registration{&product_op};

ProductBatch::ProductBatch(const ProductAttrs& attrs, const Operand& left, const Operand& right,
                           const Operand* result) {
  const Matrix a(left, attrs.transposes_a), b(right, attrs.transposes_b);
  const bool scattered = result != nullptr && !result->contiguous;
  shape = {a.rows,    b.columns, a.columns,
           a.strides, b.strides, scattered ? Matrix(*result, 0).strides.row : b.columns};
  for (int64_t place = 0; place + 2 < std::max(left.rank(), right.rank()); ++place) {
    const int64_t size = broadcast_size(left, right, place);
    const Offsets stride{leading_stride(left, place), leading_stride(right, place),
                         scattered ? leading_stride(*result, place) : count * shape.m * shape.n};
    if (size == 1) continue;
    if (rank == 0 && stride.b == 0 &&
        (shape.m == 1 || (stride.a == shape.m * shape.a.row && stride.c == shape.m * shape.c_row))) {
      if (shape.m == 1) shape.a.row = stride.a;
      if (shape.m == 1) shape.c_row = stride.c;
      shape.m *= size;
    } else {
      sizes[rank] = size;
      strides[rank++] = stride;
      count *= size;
    }
  }
}

ProductWorkers::ProductWorkers(const ProductBatch& batch, int64_t nanoseconds, int64_t scratch_bytes)
    : scratch_stride(scratch_bytes) {
  const int64_t travel = batch.count > 1 ? 0 : nanoseconds_between_cores(batch.shape);
  count = workers_for(batch.count * nanoseconds - travel);
  // With one stride for all products, a worker finds its scratch in its own cache and not in another's. It
  // holds the largest block of B, 512 KiB, and the usual strips.
  constexpr int64_t common_stride = int64_t{640} << 10;
  if (count > 1 && scratch_bytes > 0) scratch_stride = std::max(scratch_bytes, common_stride);
}

void choose_f32_product(const Call& call, Kernel& kernel, bool relu) {
  const bool has_bias = call.has(product_bias_input), has_addend = call.has(product_addend_input),
             has_gate = call.has(product_gate_input);
  set_kernel<kernels::Gemm>(call, kernel, [=](const Buffers& buffers, ProductBatch::Offsets at) {
    return kernels::GemmOperands{
        .a = buffers.in<float>(0) + at.a,
        .b = buffers.in<float>(1) + at.b,
        .c = buffers.out<float>() + at.c,
        .addend = has_addend ? buffers.in<float>(product_addend_input) + at.c : nullptr,
        .column_bias = has_bias ? buffers.in<float>(product_bias_input) : nullptr,
        .relu = relu,
        .gate = has_gate ? buffers.in<float>(product_gate_input) + at.c : nullptr};
  });
}

}  // namespace spool::detail

namespace spool {
using detail::fail;

Tensor matmul(const Tensor& a, const Tensor& b) {
  detail::require_defined("matmul", a);
  detail::require_defined("matmul", b);
  if (a.is_sparse() || b.is_sparse()) return detail::sparse::matmul(a, b);
  const Shape left = a.shape(), right = b.shape();
  if (left.empty() || right.empty())
    fail("matmul", "needs at least one dim on each side: {} x {}", left, right);
  if (left.back() != right[std::max<int64_t>(right.rank() - 2, 0)]) {
    fail("matmul", "inner sizes differ: {} x {}", left, right);
  }
  for (int64_t i = left.rank() - 3, j = right.rank() - 3; i >= 0 && j >= 0; --i, --j) {
    if (left[i] != right[j] && left[i] != 1 && right[j] != 1) {
      fail("matmul", "leading dims do not broadcast: {} x {}", left, right);
    }
  }
  detail::require_same_floating("matmul", a, b);

  Tensor result = detail::multiply_matrices(left.rank() == 1 ? unsqueeze(a, 0) : a,
                                            right.rank() == 1 ? unsqueeze(b, 1) : b);
  if (left.rank() == 1) result = squeeze(result, -2);
  return right.rank() == 1 ? squeeze(result, -1) : result;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  detail::require_defined("linear", x);
  detail::require_defined("linear", weight);
  if (x.is_sparse() || weight.is_sparse()) return detail::sparse::linear(x, weight, bias);
  const Shape sizes = x.shape(), features = weight.shape();
  if (features.rank() != 2) fail("linear", "the weight must be [out, in], got {}", features);
  if (sizes.empty() || sizes.back() != features[1]) {
    fail("linear", "the input's last size must be the weight's: input {}, weight {}", sizes, features);
  }
  detail::require_same_floating("linear", x, weight);
  if (bias.defined()) {
    if (bias.dim() != 1 || bias.numel() != features[0]) {
      fail("linear", "the bias must be [{}] for weight {}, got {}", features[0], features, bias.shape());
    }
    detail::require_same_floating("linear", x, bias);
    if (!bias.is_sparse() && !bias.is_contiguous()) return linear(x, weight, bias.contiguous());
  }
  if (sizes.rank() == 1) return squeeze(detail::product(unsqueeze(x, 0), false, weight, true, bias), 0);
  return detail::product(x, false, weight, true, bias);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  detail::require_vectors("dot", a, b);
  detail::require_same_floating("dot", a, b);
  if (a.numel() != b.numel()) fail("dot", "sizes differ: {} and {}", a.shape(), b.shape());
  return matmul(a, b);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  detail::require_vectors("outer", a, b);
  return unsqueeze(a, 1) * b;
}

}  // namespace spool
