// Copies, casts and fills.
#include "ops/internal/copy.hpp"

#include <spool/ops/views.hpp>

#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/elementwise.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool {
namespace detail {
namespace {

DType dtype_in(double parameter) { return static_cast<DType>(static_cast<int>(parameter)); }

void check_copy(const Call& call, ResultTypes& results) {
  results.add(call.in(0).shape, dtype_in(call.attrs.as<Parameters>().values[0]));
}

BlockFn copy_block(const Call& /*call*/) {
  return [](void* out, const void* const* in, int64_t count, const double* parameters) {
    convert(in[0], dtype_in(parameters[1]), out, dtype_in(parameters[0]), count);
  };
}

/// With one side contiguous and no conversion, the elements need not pass through a block.
void choose_copy(const Call& call, Kernel& kernel) {
  const Operand& from = call.in(0);
  const Operand& to = call.out();
  const bool gathers = to.contiguous;
  if (from.dtype != to.dtype || (from.contiguous && from.numel == to.numel) == gathers)
    return choose_elementwise(call, kernel);
  const kernels::Walk walk = walk_of(gathers ? from : to, to.shape);
  const int workers = workers_for(to.numel / 4);
  kernel.set([=, count = to.numel](const Buffers& buffers) {
    parallel_for(workers, count, [&](int64_t begin, int64_t end, int /*worker*/) {
      const int64_t skipped = begin * walk.element_bytes();
      if (gathers) {
        walk.gather(buffers.inputs[0], begin, end - begin, buffers.out<std::byte>() + skipped);
      } else {
        walk.scatter(buffers.results[0], begin, end - begin, buffers.in<std::byte>(0) + skipped);
      }
    });
  });
}

void copy_backward(Backward& b) { b.set(0, b.grad()); }

/// The history of `target.copy_(source)`, whose inputs are the target as it was and the source.
void overwrite_backward(Backward& b) {
  if (b.wants(0)) b.set(0, expand(scalar_like(b.grad(), 0), b.shape(0)));
  if (b.wants(1)) b.set(1, b.grad());
}
constexpr Op overwrite_op{.name = "copy_", .backward = overwrite_backward};

void check_fill(const Call& call, ResultTypes& results) {
  const auto& fill = call.attrs.as<FillAttrs>();
  results.add(fill.shape, static_cast<DType>(fill.dtype));
}

void choose_fill(const Call& call, Kernel& kernel) {
  const Operand& out = call.out();
  const kernels::Walk repeated = walk_of(Operand({}, out.dtype), out.shape);
  const int workers = workers_for(out.numel / 8);
  kernel.set([=, count = out.numel, element = call.attrs.as<FillAttrs>().element](const Buffers& buffers) {
    parallel_for(workers, count, [&](int64_t begin, int64_t end, int /*worker*/) {
      std::byte* first = buffers.out<std::byte>() + begin * repeated.element_bytes();
      if (element == 0) {
        std::memset(first, 0, static_cast<size_t>((end - begin) * repeated.element_bytes()));
      } else {
        repeated.gather(&element, 0, end - begin, first);
      }
    });
  });
}

Tensor converted(const Tensor& tensor, DType dtype) {
  return apply_op(copy_op, {tensor}, copy_attrs(tensor.dtype(), dtype));
}

Tensor broadcast_source(const Tensor& source, const Shape& shape) {
  Tensor trimmed = source;
  while (trimmed.dim() > shape.rank() && trimmed.size(0) == 1) trimmed = squeeze(trimmed, 0);
  if (broadcast_shapes("copy_", shape, trimmed.shape()) != shape) {
    fail("copy_", "shape {} does not broadcast to the target's {}", source.shape(), shape);
  }
  return trimmed.shape() == shape ? trimmed : expand(trimmed, shape);
}

}  // namespace

constexpr Op copy_op{.name = "copy",
                     .check = check_copy,
                     .choose = choose_copy,
                     .block = copy_block,
                     .backward = copy_backward,
                     .strided = true,
                     .keeps_half = true,
                     .takes_sparse_grad = true,
                     .any_length = true};
constexpr Op fill_op{.name = "fill", .check = check_fill, .choose = choose_fill};
const OpRegistration copy_ops{&copy_op, &fill_op};

FillAttrs fill_attrs(const Shape& shape, Number value, DType dtype) {
  FillAttrs fill{shape, static_cast<int64_t>(dtype), 0};
  std::memcpy(&fill.element, impl(constant(value, dtype)).data(), static_cast<size_t>(size_of(dtype)));
  return fill;
}

}  // namespace detail

using namespace detail;

Tensor Tensor::to(DType dtype) const {
  require_defined("to", *this);
  if (dtype == this->dtype()) return *this;
  return is_sparse() ? sparse::with_values(*this, sparse::values(*this).to(dtype)) : converted(*this, dtype);
}

Tensor Tensor::clone() const {
  require_defined("clone", *this);
  return is_sparse() ? sparse::with_values(*this, sparse::values(*this).clone()) : converted(*this, dtype());
}

Tensor Tensor::contiguous() const { return is_sparse() || is_contiguous() ? *this : clone(); }

Tensor Tensor::copy_(const Tensor& source) const {
  require_defined("copy_", source);
  const bool enters_history = check_writable("copy_", *this, {source});
  if (is_sparse() || source.is_sparse()) fail("copy_", "has no sparse kernel; call to_dense() first");
  const Tensor values = broadcast_source(source.to(device()), shape());
  apply_into(copy_op, *this, {values}, copy_attrs(values.dtype(), dtype()));
  if (enters_history) {
    record_node(overwrite_op, {}, {*this, values}, {this, 1});
    impl(*this).history_version = ++impl(*this).storage->history_version;
  }
  return *this;
}

Tensor Tensor::fill_(Number value) const {
  if (check_writable("fill_", *this, {}) || !is_contiguous()) return copy_(scalar_like(*this, value));
  apply_into(fill_op, *this, {}, fill_attrs(shape(), value, dtype()));
  return *this;
}

}  // namespace spool
