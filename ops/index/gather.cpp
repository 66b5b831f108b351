// Reads by index.
#include <spool/ops/indexing.hpp>
#include <spool/ops/views.hpp>

#include <optional>

#include "core/internal/apply.hpp"
#include "core/internal/parallel.hpp"
#include "ops/elementwise/kernels/stream.hpp"
#include "ops/index/kernels/indexing.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {
namespace {

/// The one stride that walks dims [first, last) in row-major order, if there is one.
std::optional<int64_t> joint_stride(const Shape& shape, const Shape& strides, int64_t first, int64_t last) {
  int64_t stride = 1;
  int64_t walked = 1;
  for (int64_t dim = last - 1; dim >= first; --dim) {
    if (shape[dim] <= 1) continue;
    if (walked == 1) stride = strides[dim];
    if (strides[dim] != stride * walked) return {};
    walked *= shape[dim];
  }
  return stride;
}

bool walks_around(const Shape& shape, const Shape& strides, int64_t dim) {
  return joint_stride(shape, strides, 0, dim) && joint_stride(shape, strides, dim + 1, shape.rank());
}

void check_gather(const Call& call, ResultTypes& results) {
  const Operand& x = call.in(0);
  const int64_t dim = call.attrs.as<GatherAttrs>().dim;
  if (!call.in(1).contiguous || !(x.contiguous || walks_around(x.shape, x.strides, dim))) {
    fail(call.name(), "the kernel takes neither strides {} nor an index with gaps", x.strides);
  }
  results.add(gathered_shape(call.name(), x.shape, call.in(1).shape, dim), x.dtype);
}

void choose_gather(const Call& call, Kernel& kernel) {
  const Operand& x = call.in(0);
  const auto [dim, skipped] = call.attrs.as<GatherAttrs>();
  const AroundDim around(x.shape, dim);
  // Only whole cache lines can be streamed, so a slice needs eight for its ends not to matter.
  const kernels::GatherPlan plan{
      .count = call.in(1).numel,
      .inner = around.inner,
      .outer_stride = joint_stride(x.shape, x.strides, 0, dim).value_or(0),
      .slot_stride = x.strides[dim],
      .inner_stride = joint_stride(x.shape, x.strides, dim + 1, x.rank()).value_or(0),
      .skipped = skipped,
      .streams =
          call.out().span_bytes() >= kernels::least_streamed_bytes && around.inner * size_of(x.dtype) >= 512};
  const int64_t slots = around.outer * plan.count;
  const bool wide = call.in(1).dtype == DType::i64;
  const kernels::GatherFn run = kernels::gather_kernel(x.dtype);
  const int workers = workers_for(slots + call.out().span_bytes() / 24);
  kernel.set([=](const Buffers& b) {
    parallel_for(workers, slots, [&](int64_t begin, int64_t end, int) {
      run(plan, b.inputs[0], {b.inputs[1], wide}, b.results[0], begin, end);
    });
  });
}

void gather_backward(Backward& b) {
  b.set(0, gather_adjoint(b.shape(0), b.grad(), b.input(1), b.attrs().as<GatherAttrs>()));
}

Tensor checked_gather(const char* who, const Tensor& x, const Tensor& index, int64_t dim) {
  require_defined(who, index);
  dim = indexed_dim(who, x, dim);
  if (x.is_sparse()) {
    if (dim != 0) fail(who, "takes only the rows of a sparse tensor, got dim {}; call to_dense() first", dim);
    return sparse::gather_rows(x, index);
  }
  check_indices(who, index, x.size(dim));
  return gather_unchecked(x, index, {dim});
}

}  // namespace

constexpr Op gather_op{.name = "gather",
                       .check = check_gather,
                       .choose = choose_gather,
                       .backward = gather_backward,
                       .saves_inputs = bits(1),
                       .strided = true,
                       .keeps_half = true,
                       .any_length = true};
const OpRegistration gather_ops{&gather_op};

Tensor gather_unchecked(const Tensor& x, const Tensor& index, const GatherAttrs& attrs) {
  // Taking a few rows must not cost a copy of all, as it would for a range of a data set's columns.
  const bool as_it_is = x.is_contiguous() || walks_around(x.shape(), x.strides(), attrs.dim);
  return apply_op(gather_op, {as_it_is ? x : x.contiguous(), index.contiguous()}, attrs);
}

Shape gathered_shape(const char* who, const Shape& shape, const Shape& index_shape, int64_t dim) {
  if (shape.rank() - 1 + index_shape.rank() > Shape::max_rank) {
    fail(who, "an index of {} into {} gives more than {} dims", index_shape, shape, Shape::max_rank);
  }
  Shape gathered;
  for (int64_t before = 0; before < dim; ++before) gathered.push_back(shape[before]);
  for (const int64_t size : index_shape) gathered.push_back(size);
  for (int64_t after = dim + 1; after < shape.rank(); ++after) gathered.push_back(shape[after]);
  return gathered;
}

int64_t indexed_dim(const char* who, const Tensor& x, int64_t dim) {
  require_defined(who, x);
  if (x.dim() == 0) fail(who, "needs at least one dim, got a scalar");
  return wrap_dim(who, dim, x.dim());
}

}  // namespace spool::detail

namespace spool {

Tensor gather(const Tensor& x, const Tensor& index, int64_t dim) {
  return detail::checked_gather("gather", x, index, dim);
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  constexpr const char* who = "index_select";
  detail::require_defined(who, x);
  detail::require_defined(who, index);
  if (index.dim() > 1) detail::fail(who, "the index must have at most one dim, got {}", index.shape());
  if (x.dim() > 0) return detail::checked_gather(who, x, index.dim() == 1 ? index : unsqueeze(index, 0), dim);
  if (index.numel() != 1) detail::fail(who, "a scalar takes one index, got {}", index.shape());
  return detail::checked_gather(who, unsqueeze(x, 0), reshape(index, {}), dim);
}

}  // namespace spool
