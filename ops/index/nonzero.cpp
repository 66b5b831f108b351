#include <spool/ops/nonzero.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <utility>

#include "core/internal/parallel.hpp"
#include "ops/index/kernels/nonzero.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/promotion.hpp"

namespace spool::detail {
namespace {

constexpr int64_t words_per_block = nonzero_block / 64;

void check_flags(const Call& call, ResultTypes& results) {
  const int64_t count = call.in(0).numel;
  results.add({(count + 63) / 64}, DType::i64);
  results.add({(count + nonzero_block - 1) / nonzero_block}, DType::i64);
  results.add({}, DType::i64);
}

void choose_flags(const Call& call, Kernel& kernel) {
  const int64_t count = call.in(0).numel;
  const int64_t bytes = size_of(call.in(0).dtype);
  const int64_t blocks = call.out(1).numel;
  const kernels::FlagNonzeroFn run = kernels::flag_nonzero_kernel(call.in(0).dtype);
  const int workers = workers_for(count * bytes / 32);
  kernel.set([=](const Buffers& b) {
    auto* found = b.out<int64_t>(1);
    parallel_for(workers, blocks, [&](int64_t begin, int64_t end, int) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t first = block * nonzero_block;
        found[block] = run(b.in<std::byte>(0) + first * bytes, std::min(nonzero_block, count - first),
                           b.out<uint64_t>(0) + block * words_per_block);
      }
    });
    int64_t total = 0;
    for (int64_t block = 0; block < blocks; ++block) total += std::exchange(found[block], total);
    *b.out<int64_t>(2) = total;
  });
}

void check_coordinates(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<CoordinatesAttrs>();
  results.add({attrs.size, attrs.shape.rank()}, DType::i64);
}

void choose_coordinates(const Call& call, Kernel& kernel) {
  const auto attrs = call.attrs.as<CoordinatesAttrs>();
  const int64_t rank = attrs.shape.rank();
  const int64_t blocks = call.in(1).numel;
  const kernels::CoordinatesFn run = kernels::coordinates_kernel(rank);
  const int workers = workers_for(call.out().numel + call.in(0).numel);
  kernel.set([=](const Buffers& b) {
    const int64_t found = std::min(*b.in<int64_t>(2), attrs.size);
    const auto rows_before = [&](int64_t block) {
      return block < blocks ? std::min(b.in<int64_t>(1)[block], found) : found;
    };
    auto* out = b.out<int64_t>();
    parallel_for(workers, blocks, [&](int64_t begin, int64_t end, int) {
      const int64_t first = rows_before(begin);
      run(attrs.shape, b.in<uint64_t>(0), begin * words_per_block, rows_before(end) - first,
          out + first * rank);
    });
    std::fill(out + found * rank, out + attrs.size * rank, attrs.fill);
  });
}

Tensor find_nonzero(const char* who, const Tensor& x, const NonzeroOptions& options, const char* way_out) {
  require_dense(who, x);
  if (options.size && *options.size < 0) fail(who, "size must not be negative, got {}", *options.size);
  const TensorList flags = apply_all(flag_nonzero_op, {x});
  int64_t size = options.size.value_or(0);
  if (!options.size) std::memcpy(&size, values_of(who, flags[2].to(Device::cpu), way_out), sizeof(size));
  return apply_op(coordinates_op, flags, CoordinatesAttrs{x.shape(), size, options.fill});
}

constexpr const char* give_a_size = "give the result a fixed size, as in nonzero(x, {.size = n})";

}  // namespace

constexpr Op flag_nonzero_op{
    .name = "flag_nonzero", .check = check_flags, .choose = choose_flags, .keeps_half = true};
constexpr Op coordinates_op{.name = "nonzero", .check = check_coordinates, .choose = choose_coordinates};
const OpRegistration nonzero_ops{&flag_nonzero_op, &coordinates_op};

}  // namespace spool::detail

namespace spool {

Tensor nonzero(const Tensor& x, const NonzeroOptions& options) {
  return detail::find_nonzero("nonzero", x, options, detail::give_a_size);
}

Tensor where(const Tensor& x, const NonzeroOptions& options) {
  return detail::find_nonzero("where", x, options, detail::give_a_size);
}

Tensor count_nonzero(const Tensor& x) {
  detail::require_dense("count_nonzero", x);
  return detail::apply_all(detail::flag_nonzero_op, {x})[2];
}

Tensor count_nonzero(const Tensor& x, const DimList& dims) {
  detail::require_dense("count_nonzero", x);
  for (const int64_t dim : dims) detail::wrap_dim("count_nonzero", dim, x.dim());
  return sum(x.to(DType::boolean), dims);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  constexpr const char* who = "masked_select";
  detail::require_dense(who, x);
  detail::require_dense(who, mask);
  if (mask.dtype() != DType::boolean) detail::fail(who, "the mask must be boolean, got {}", mask.dtype());
  const Shape shape = detail::broadcast_shapes(who, x.shape(), mask.shape());
  const Tensor positions =
      detail::find_nonzero(who, flatten(expand(mask, shape)), {},
                           "keep the shape with where(mask, x, 0), or use nonzero with a size");
  return detail::gather_unchecked(flatten(expand(x, shape)), flatten(positions), {0});
}

}  // namespace spool
