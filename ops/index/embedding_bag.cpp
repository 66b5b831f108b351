// A weighted sum over bags is linear in the table, in the weights and in the result's gradient, so three ops
// give each other's derivatives to any order.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/embedding.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <limits>

#include "core/internal/parallel.hpp"
#include "ops/index/kernels/embedding_bag.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/embedding.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {
namespace {

constexpr const char* bag_name = "embedding_bag";

void check_bag_bounds(const Call& call, ResultTypes& results) {
  const Operand& offsets = call.in(1);
  if (offsets.rank() != 1 || (offsets.dtype != DType::i32 && offsets.dtype != DType::i64)) {
    fail(bag_name, "offsets must be i32 or i64 with one dim, got {} {}", offsets.dtype, offsets.shape);
  }
  const int64_t bags = offsets.numel - call.attrs.as<BagBoundsAttrs>().include_last_offset;
  if (bags < 0) fail(bag_name, "include_last_offset needs at least one offset, got none");
  results.add({bags + 1}, DType::i64);
  results.add({bags, 1}, DType::i64);
}

Fault copy_offsets(kernels::IndexList offsets, int64_t count, int64_t id_count, int64_t* bounds) {
  const OffsetRules rules;
  if (count > 0 && offsets[0] != 0) return {bag_name, rules.starts_at_zero, offsets[0]};
  for (int64_t i = 0; i < count; ++i) {
    bounds[i] = offsets[i];
    if (bounds[i] > id_count) return {bag_name, rules.within_ids, bounds[i], id_count};
    if (i > 0 && bounds[i] < bounds[i - 1]) {
      return {bag_name, rules.ascend, bounds[i], bounds[i - 1]};
    }
  }
  return {};
}

void choose_bounds(const Call& call, Kernel& kernel) {
  const int64_t padding = call.attrs.as<BagBoundsAttrs>().padding;
  const int64_t id_count = call.in(0).numel;
  const int64_t offset_count = call.in(1).numel;
  const int64_t bags = call.out(1).numel;
  const bool wide_ids = call.in(0).dtype == DType::i64;
  const bool wide_offsets = call.in(1).dtype == DType::i64;
  kernel.set([=](const Buffers& b) {
    auto* bounds = b.out<int64_t>(0);
    bounds[bags] = bags > 0 ? id_count : 0;
    if (const Fault fault = copy_offsets({b.inputs[1], wide_offsets}, offset_count, id_count, bounds))
      return fault;
    const kernels::IndexList ids{b.inputs[0], wide_ids};
    for (int64_t bag = 0; bag < bags; ++bag) {
      int64_t size = bounds[bag + 1] - bounds[bag];
      if (padding != no_index) {
        for (int64_t i = bounds[bag]; i < bounds[bag + 1]; ++i) size -= ids[i] == padding ? 1 : 0;
      }
      b.out<int64_t>(1)[bag] = std::max<int64_t>(size, 1);
    }
    return Fault{};
  });
}

/// What the four ops over bags decide alike.
struct BagPlan {
  explicit BagPlan(const Call& call)
      : run(kernels::bag_kernels(call.in(2).dtype)),
        count(call.in(1).numel - 1),
        width(call.in(2).shape[1]),
        padding(call.attrs.as<BagAttrs>().padding),
        workers(workers_for(call.in(0).numel * (2 + width / 8) + call.out().numel / 8)),
        wide_ids(call.in(0).dtype == DType::i64),
        has_fourth(call.has(3)) {}
  kernels::Bags bags(const Buffers& b) const {
    return {{b.inputs[0], wide_ids}, b.in<int64_t>(1), count, width, padding};
  }

  kernels::BagKernels run;
  int64_t count;
  int64_t width;
  int64_t padding;
  int workers;
  bool wide_ids;
  bool has_fourth;
};

void check_bag_sum(const Call& call, ResultTypes& results) {
  if (call.has(3) && call.in(3).shape != call.in(0).shape) {
    fail(bag_name, "per_sample_weights of {} do not match ids of {}", call.in(3).shape, call.in(0).shape);
  }
  results.add({call.in(1).numel - 1, call.in(2).shape[1]}, call.in(2).dtype);
}

void check_bag_spread(const Call& call, ResultTypes& results) {
  results.add({call.attrs.as<BagAttrs>().rows, call.in(2).shape[1]}, call.in(2).dtype);
}

/// Shares out the rows of the result.
template <auto kernels::BagKernels::*which>
void choose_by_rows(const Call& call, Kernel& kernel) {
  kernel.set([plan = BagPlan(call), rows = call.out().shape[0]](const Buffers& b) {
    parallel_for(plan.workers, rows, [&](int64_t begin, int64_t end, int) {
      (plan.run.*which)(plan.bags(b), b.inputs[2], plan.has_fourth ? b.inputs[3] : nullptr, b.results[0],
                        begin, end);
    });
  });
}

void check_dots(const Call& call, ResultTypes& results) { results.add(call.in(0).shape, call.in(2).dtype); }

void choose_dots(const Call& call, Kernel& kernel) {
  kernel.set(
      [plan = BagPlan(call), ids = call.out().numel, bytes = size_of(call.out().dtype)](const Buffers& b) {
        const int64_t in_bags = b.in<int64_t>(1)[plan.count];
        std::fill(b.out<std::byte>() + in_bags * bytes, b.out<std::byte>() + ids * bytes, std::byte{0});
        parallel_for(plan.workers, plan.count, [&](int64_t begin, int64_t end, int) {
          plan.run.dots(plan.bags(b), b.inputs[2], b.inputs[3], b.results[0], begin, end);
        });
      });
}

void check_max(const Call& call, ResultTypes& results) {
  const int64_t rows = call.in(2).shape[0];
  if (rows > std::numeric_limits<int32_t>::max())
    fail(bag_name, "BagMode::max takes under 2^31 rows, got {}", rows);
  check_bag_sum(call, results);
  results.add(results[0].shape, DType::i64);
}

void choose_max(const Call& call, Kernel& kernel) {
  kernel.set([plan = BagPlan(call)](const Buffers& b) {
    parallel_for(plan.workers, plan.count, [&](int64_t begin, int64_t end, int) {
      plan.run.max(plan.bags(b), b.inputs[2], b.results[0], b.out<int64_t>(1), begin, end);
    });
  });
}

/// Another op over the same bags.
Tensor over_bags(const Op& op, const Backward& b, const Tensor& third, const Tensor& fourth) {
  return apply_op(op, {b.input(0), b.input(1), third, fourth}, b.attrs());
}

void bag_sum_backward(Backward& b) {
  const auto& attrs = b.attrs().as<BagAttrs>();
  if (b.wants(2) && attrs.sparse_grad != 0) {
    b.set(2, sparse::bags_gradient(b.shape(2), b.input(1), b.input(0), b.input(3), b.grad(), attrs.padding));
  } else if (b.wants(2)) {
    b.set(2, over_bags(bag_spread_op, b, b.grad(), b.input(3)));
  }
  if (b.wants(3)) b.set(3, over_bags(bag_dots_op, b, b.input(2), b.grad()));
}

void spread_backward(Backward& b) {
  if (b.wants(2)) b.set(2, over_bags(bag_sum_op, b, b.grad(), b.input(3)));
  if (b.wants(3)) b.set(3, over_bags(bag_dots_op, b, b.grad(), b.input(2)));
}

void dots_backward(Backward& b) {
  if (b.wants(2)) b.set(2, over_bags(bag_spread_op, b, b.input(3), b.grad()));
  if (b.wants(3)) b.set(3, over_bags(bag_sum_op, b, b.input(2), b.grad()));
}

void max_backward(Backward& b) {
  b.set(2, reshape(gather_adjoint({b.shape(2).numel()}, b.grad(), b.result(1), {0}), b.shape(2)));
}

void check_options(const Tensor& table, const EmbeddingBagOptions& options) {
  require_floating(bag_name, table.dtype());
  if (options.mode == BagMode::max && options.sparse_grad) fail(bag_name, "BagMode::max has no sparse_grad");
  const Tensor& weights = options.per_sample_weights;
  if (!weights.defined()) return;
  if (options.mode != BagMode::sum) fail(bag_name, "per_sample_weights need BagMode::sum");
  if (weights.dtype() != table.dtype()) {
    fail(bag_name, "per_sample_weights are {} but the table is {}", weights.dtype(), table.dtype());
  }
}

}  // namespace

constexpr Op bag_bounds_op{.name = "bag_bounds",
                           .check = check_bag_bounds,
                           .choose = choose_bounds,
                           .can_fail = true,
                           .any_length = true};
constexpr Op bag_sum_op{.name = bag_name,
                        .check = check_bag_sum,
                        .choose = choose_by_rows<&kernels::BagKernels::sum>,
                        .backward = bag_sum_backward,
                        .saves_inputs = all_bits,
                        .any_length = true};
constexpr Op bag_spread_op{.name = "bag_spread",
                           .check = check_bag_spread,
                           .choose = choose_by_rows<&kernels::BagKernels::spread>,
                           .backward = spread_backward,
                           .saves_inputs = all_bits,
                           .any_length = true};
constexpr Op bag_dots_op{.name = "bag_dots",
                         .check = check_dots,
                         .choose = choose_dots,
                         .backward = dots_backward,
                         .saves_inputs = all_bits,
                         .any_length = true};
constexpr Op bag_max_op{.name = "bag_max",
                        .check = check_max,
                        .choose = choose_max,
                        .backward = max_backward,
                        .saves_results = bits(1),
                        .any_length = true};
const OpRegistration embedding_bag_ops{&bag_bounds_op, &bag_sum_op, &bag_spread_op, &bag_dots_op,
                                       &bag_max_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor embedding_bag(const Tensor& table, const Tensor& ids, const Tensor& offsets,
                     const EmbeddingBagOptions& options) {
  const int64_t padding = check_table(bag_name, table, options.padding_idx);
  check_options(table, options);
  require_dense(bag_name, ids);
  if (!offsets.defined()) return embedding_bag(table, ids, options);
  if (ids.dim() != 1) fail(bag_name, "with offsets the ids must have one dim, got {}", ids.shape());
  check_indices(bag_name, ids, table.size(0));
  const TensorList found =
      apply_all(bag_bounds_op, {ids, offsets}, BagBoundsAttrs{padding, options.include_last_offset});
  const Tensor& bounds = found[0];
  const Tensor& divisors = found[1];

  const BagAttrs attrs{.rows = table.size(0), .padding = padding, .sparse_grad = options.sparse_grad};
  if (options.mode == BagMode::max) return apply_op(bag_max_op, {ids, bounds, table}, attrs);
  if (options.mode == BagMode::sum)
    return apply_op(bag_sum_op, {ids, bounds, table, options.per_sample_weights}, attrs);
  // A sum can overflow f16 although its mean does not.
  const Tensor wide_table = is_half(table.dtype()) ? table.to(DType::f32) : table;
  return (apply_op(bag_sum_op, {ids, bounds, wide_table, Tensor()}, attrs) / divisors).to(table.dtype());
}

Tensor embedding_bag(const Tensor& table, const Tensor& ids, const EmbeddingBagOptions& options) {
  require_dense(bag_name, ids);
  if (ids.dim() != 2) fail(bag_name, "without offsets the ids must be [bags, length], got {}", ids.shape());
  EmbeddingBagOptions flat = options;
  flat.include_last_offset = false;
  if (const Tensor& weights = options.per_sample_weights; weights.defined()) {
    if (weights.shape() != ids.shape()) {
      fail(bag_name, "per_sample_weights of {} do not match ids of {}", weights.shape(), ids.shape());
    }
    flat.per_sample_weights = flatten(weights);
  }
  return embedding_bag(table, flatten(ids), arange(ids.size(0)).to(ids.device()) * ids.size(1), flat);
}

}  // namespace spool
