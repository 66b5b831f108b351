// Writes by index: the spreads and copy_indexed.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/parallel.hpp"
#include "ops/index/kernels/indexing.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/promotion.hpp"

namespace spool::detail {
namespace {

void check_spread(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<SpreadAttrs>();
  const Shape& shape = call.in(0).shape;
  const Shape& collection = call.in(1).shape;
  const Shape& to = call.in(2).shape;
  if (!call.has(3)) {
    const Shape expected = gathered_shape(attrs.who, shape, to, attrs.dim);
    if (collection != expected) {
      fail(attrs.who, "an index of {} into {} needs a collection of {}, got {}", to, shape, expected,
           collection);
    }
  } else if (to != call.in(3).shape) {
    fail(attrs.who, "the two indices differ in shape: {} and {}", to, call.in(3).shape);
  } else if (collection.replaced(attrs.dim, shape[attrs.dim]) != shape) {
    fail(attrs.who, "shapes may differ only along dim {}: {} and {}", attrs.dim, shape, collection);
  }
  results.add(shape, call.in(0).dtype);
}

void choose_spread(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<SpreadAttrs>();
  const DType dtype = call.in(0).dtype;
  const AroundDim around(call.in(0).shape, attrs.dim);
  const bool has_from = call.has(3);
  const kernels::SpreadPlan plan{.count = call.in(2).numel,
                                 .run = attrs.run,
                                 .size = around.size,
                                 .collection_size = has_from ? call.in(1).shape[attrs.dim] : call.in(2).numel,
                                 .inner = around.inner,
                                 .skipped = attrs.skipped};
  const bool wide_to = call.in(2).dtype == DType::i64;
  const bool wide_from = has_from && call.in(3).dtype == DType::i64;
  const kernels::SpreadFn run = kernels::spread_kernel(dtype, attrs.accumulate != 0);

  // Each worker owns a range of x and reads all indices, which pays only if an index moves enough bytes:
  // two cache lines for each further worker.
  const int64_t bytes_per_index = plan.run * plan.inner * size_of(dtype);
  const int64_t most_workers = around.outer * (1 + bytes_per_index / 128);
  const int64_t nanoseconds = around.outer * plan.count * (1 + bytes_per_index / 16);
  const auto workers = static_cast<int>(std::min<int64_t>(workers_for(nanoseconds), most_workers));
  kernel.set([=](const Buffers& b) {
    parallel_for(workers, around.outer * around.size, [&](int64_t begin, int64_t end, int) {
      run(plan, b.results[0], b.inputs[1], {b.inputs[2], wide_to},
          {has_from ? b.inputs[3] : nullptr, wide_from}, begin, end);
    });
  });
}

struct NewSpreadAttrs {
  SpreadAttrs spread;
  Shape shape;
};

/// Inputs: collection, to, optionally from, and optionally an x to start from instead of zeros.
TensorList compose_new_spread(Inputs in, const Attrs& attrs) {
  const auto& [spread, shape] = attrs.as<NewSpreadAttrs>();
  const DType dtype = in[0].dtype();
  const DType working = spread.accumulate != 0 && is_half(dtype) ? DType::f32 : dtype;
  const Tensor out = in[3].defined() ? empty(shape, working, in[0].device()).copy_(in[3])
                                     : zeros(shape, working, in[0].device());
  apply_op(spread_op, {out, in[0].to(working), in[1], in[2]}, spread);
  return {out.to(dtype)};
}

void new_spread_backward(Backward& b);

constexpr Op new_spread_op{.name = "spread",
                           .decompose = compose_new_spread,
                           .backward = new_spread_backward,
                           .saves_inputs = bits(1, 2),
                           .strided = true,
                           .keeps_half = true,
                           .any_length = true};

/// What is written where.
struct Writes {
  Tensor onto_zeros(const Shape& shape) const {
    return apply_op(new_spread_op, {collection, to, from, Tensor()}, NewSpreadAttrs{attrs, shape});
  }
  Tensor onto_copy_of(const Tensor& x) const {
    return apply_op(new_spread_op, {collection, to, from, x}, NewSpreadAttrs{attrs, x.shape()});
  }

  Tensor collection;
  Tensor to;
  Tensor from;
  SpreadAttrs attrs;
};

/// Only the last write to a slot counts, so its source alone gets the slot's gradient.
void overwriting_spread_backward(Backward& b) {
  const auto& [attrs, shape] = b.attrs().as<NewSpreadAttrs>();
  const Device device = b.grad().device();
  const Writes of_numbers{arange(b.shape(0)[attrs.dim]).to(device),
                          b.input(1),
                          b.input(2),
                          {.who = attrs.who, .dim = 0, .accumulate = false, .run = attrs.run}};
  const Tensor last_source = of_numbers.onto_copy_of(full({shape[attrs.dim]}, no_index, DType::i64, device));
  if (b.wants(0)) b.set(0, gather_adjoint(b.shape(0), b.grad(), last_source, {attrs.dim}));
  if (b.wants(3)) {
    Shape along_dim{shape[attrs.dim]};
    for (int64_t dim = attrs.dim + 1; dim < shape.rank(); ++dim) along_dim.push_back(1);
    b.set(3, masked_fill(b.grad(), reshape(ne(last_source, no_index), along_dim), 0));
  }
}

void new_spread_backward(Backward& b) {
  const SpreadAttrs& attrs = b.attrs().as<NewSpreadAttrs>().spread;
  if (attrs.accumulate == 0) return overwriting_spread_backward(b);
  if (b.wants(3)) b.set(3, b.grad());
  if (!b.wants(0)) return;
  b.set(0, b.has(2) ? Writes{b.grad(), b.input(2), b.input(1), attrs}.onto_zeros(b.shape(0))
                    : gather_unchecked(b.grad(), b.input(1), {attrs.dim, attrs.skipped}));
}

Tensor write_in_place(const Tensor& x, const Writes& writes) {
  const bool needs_f32 = writes.attrs.accumulate != 0 && is_half(x.dtype());
  if (check_writable(writes.attrs.who, x, {writes.collection}) || needs_f32) {
    return x.copy_(writes.onto_copy_of(x));
  }
  apply_op(spread_op, {x, writes.collection, writes.to, writes.from}, writes.attrs);
  return x;
}

/// Checks all but the shapes, which the op does.
Writes checked_writes(const Tensor& x, const Tensor& collection, const Tensor& to, SpreadAttrs attrs) {
  require_dense(attrs.who, x);
  require_dense(attrs.who, collection);
  require_defined(attrs.who, to);
  attrs.dim = indexed_dim(attrs.who, x, attrs.dim);
  if (x.dtype() != collection.dtype())
    fail(attrs.who, "dtypes differ: {} and {}", x.dtype(), collection.dtype());
  check_indices(attrs.who, to, x.size(attrs.dim), attrs.run);
  return {collection, to, {}, attrs};
}

void check_sources(const Tensor& collection, const Tensor& from, const SpreadAttrs& attrs) {
  require_dense(attrs.who, collection);
  require_defined(attrs.who, from);
  if (attrs.run < 1) fail(attrs.who, "copy_num must be at least 1, got {}", attrs.run);
  check_indices(attrs.who, from, collection.size(indexed_dim(attrs.who, collection, attrs.dim)), attrs.run);
}

Writes checked_writes(const Tensor& x, const Tensor& collection, const Tensor& to, const Tensor& from,
                      const SpreadAttrs& attrs) {
  check_sources(collection, from, attrs);
  Writes writes = checked_writes(x, collection, to, attrs);
  if (x.dim() != collection.dim()) fail(attrs.who, "ranks differ: {} and {}", x.shape(), collection.shape());
  writes.from = from;
  return writes;
}

}  // namespace

constexpr Op spread_op{.name = "spread_",
                       .check = check_spread,
                       .choose = choose_spread,
                       .updates = 1,
                       .keeps_half = true,
                       .any_length = true};
const OpRegistration spread_ops{&spread_op, &new_spread_op};

Tensor gather_adjoint(const Shape& shape, const Tensor& collection, const Tensor& index,
                      const GatherAttrs& attrs) {
  const SpreadAttrs sum{
      .who = "spread_for_gather", .dim = attrs.dim, .accumulate = true, .skipped = attrs.skipped};
  return Writes{collection, index, {}, sum}.onto_zeros(shape);
}

}  // namespace spool::detail

namespace spool {

using detail::checked_writes;
using detail::SpreadAttrs;
using detail::write_in_place;

Tensor spread_for_gather(const Tensor& x, const Tensor& collection, const Tensor& index, int64_t dim) {
  const SpreadAttrs attrs{.who = "spread_for_gather", .dim = dim, .accumulate = true};
  return checked_writes(x, collection, index, attrs).onto_copy_of(x);
}

Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, Number alpha) {
  const SpreadAttrs attrs{.who = "index_add", .dim = dim, .accumulate = true};
  detail::require_dense(attrs.who, index);
  detail::require_dense(attrs.who, source);
  if (index.dim() > 1) detail::fail(attrs.who, "the index must have at most one dim, got {}", index.shape());
  return checked_writes(x, alpha.real() == 1 ? source : source * alpha, flatten(index), attrs)
      .onto_copy_of(x);
}

Tensor Tensor::index_add(int64_t dim, const Tensor& index, const Tensor& source, Number alpha) const {
  return spool::index_add(*this, dim, index, source, alpha);
}

Tensor spread_for_gather_(const Tensor& x, const Tensor& collection, const Tensor& index, int64_t dim) {
  const SpreadAttrs attrs{.who = "spread_for_gather_", .dim = dim, .accumulate = true};
  return write_in_place(x, checked_writes(x, collection, index, attrs));
}

Tensor spread_for_copy_indexed(const Tensor& x, const Tensor& collection, int64_t dim,
                               const Tensor& src_index, const Tensor& coll_index, int64_t copy_num) {
  const SpreadAttrs attrs{.who = "spread_for_copy_indexed", .dim = dim, .accumulate = true, .run = copy_num};
  return checked_writes(x, collection, src_index, coll_index, attrs).onto_copy_of(x);
}

Tensor spread_for_copy_indexed_(const Tensor& x, const Tensor& collection, int64_t dim,
                                const Tensor& src_index, const Tensor& coll_index, int64_t copy_num) {
  const SpreadAttrs attrs{.who = "spread_for_copy_indexed_", .dim = dim, .accumulate = true, .run = copy_num};
  return write_in_place(x, checked_writes(x, collection, src_index, coll_index, attrs));
}

Tensor spread(const Tensor& x, const Tensor& collection, int64_t dim, const Tensor& src_index,
              const Tensor& coll_index) {
  const SpreadAttrs attrs{.who = "spread", .dim = dim, .accumulate = false};
  return checked_writes(x, collection, src_index, coll_index, attrs).onto_copy_of(x);
}

Tensor spread_(const Tensor& x, const Tensor& collection, int64_t dim, const Tensor& src_index,
               const Tensor& coll_index) {
  const SpreadAttrs attrs{.who = "spread_", .dim = dim, .accumulate = false};
  return write_in_place(x, checked_writes(x, collection, src_index, coll_index, attrs));
}

Tensor copy_indexed(const Tensor& x, int64_t dim, const Tensor& src_index, const Tensor& dst_index,
                    int64_t copy_num) {
  constexpr const char* who = "copy_indexed";
  const SpreadAttrs attrs{
      .who = who, .dim = detail::indexed_dim(who, x, dim), .accumulate = false, .run = copy_num};
  detail::check_sources(x, src_index, attrs);
  detail::require_defined(who, dst_index);
  const int64_t slots = dst_index.numel() * copy_num;
  detail::check_indices(who, dst_index, slots, copy_num);
  return detail::Writes{x, dst_index, src_index, attrs}.onto_zeros(x.shape().replaced(attrs.dim, slots));
}

Tensor copy_indexed_(const Tensor& out, const Tensor& x, int64_t dim, const Tensor& src_index,
                     const Tensor& dst_index, int64_t copy_num) {
  const SpreadAttrs attrs{.who = "copy_indexed_", .dim = dim, .accumulate = false, .run = copy_num};
  return write_in_place(out, checked_writes(out, x, dst_index, src_index, attrs));
}

}  // namespace spool
