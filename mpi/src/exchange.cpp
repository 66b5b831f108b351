#include "mpi/src/exchange.hpp"

#include <algorithm>
#include <bit>

#include "mpi/src/world.hpp"
#include "ops/internal/promotion.hpp"

namespace spool::detail {
namespace {

struct CombineAttrs {
  Combine how;
  uint64_t purpose;
};

struct SlicesAttrs {
  uint64_t purpose;
  int64_t slices;    ///< Of the whole tensor.
  int64_t capacity;  ///< Of the result.
};

uint64_t purpose_of(uint64_t given, int64_t kind, const Shape& shape, DType dtype) {
  const int64_t parts[] = {
      static_cast<int64_t>(given), kind, static_cast<int64_t>(dtype),
      static_cast<int64_t>(fingerprint({reinterpret_cast<const char*>(shape.begin()), shape.size() * 8}))};
  return fingerprint({reinterpret_cast<const char*>(parts), sizeof parts});
}

/// A weight of 0 also hides a NaN.
template <class T>
void weigh(const T* values, int64_t count, double weight, T* out) {
  if (weight == 0) return void(std::fill_n(out, count, T{0}));
  const auto factor = static_cast<T>(weight);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = values[i] * factor;
}

void choose_combine(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<CombineAttrs>();
  const Operand& x = call.in(0);
  const auto choose = [&]<class T>(T) {
    kernel.set([world = &World::get(), how = attrs.how, count = x.numel,
                purpose = purpose_of(attrs.purpose, static_cast<int64_t>(attrs.how), x.shape, x.dtype)](
                   const Buffers& b) {
      if (const Fault fault = world->meet(purpose)) return fault;
      const bool counts = how == Combine::sum || world->share() > 0;
      weigh(b.in<T>(0), count, how == Combine::mean ? world->weight() : counts ? 1 : 0, b.out<T>());
      world->sum(b.out<T>(), count, dtype_of<T>());
      return Fault{};
    });
  };
  x.dtype == DType::i64 ? choose(int64_t{}) : visit_floating(x.dtype, choose);
}

/// Each rank's loss enters the whole with that rank's weight, and under that weighting the mean is its own
/// adjoint.
void combine_backward(Backward& b) {
  b.set(0, combine_over_ranks("mpi::mean", b.grad(), Combine::mean, ~b.attrs().as<CombineAttrs>().purpose));
}

void check_slices(const Call& call, ResultTypes& results) {
  const int64_t capacity = call.attrs.as<SlicesAttrs>().capacity;
  results.add({}, DType::i64);
  results.add({capacity}, DType::i64);
  results.add(call.in(2).shape.erased(0).inserted(0, capacity), call.in(2).dtype);
}

/// Writes, in order, the indices that any rank has. They arrive in rounds of `most` from each, and are ticked
/// off in one bit each.
int64_t unite(World& world, const int64_t* own, int64_t most, int64_t words, void* scratch, int64_t* united) {
  auto* seen = static_cast<uint64_t*>(scratch);
  int64_t* arrived = static_cast<int64_t*>(scratch) + words;
  std::fill_n(seen, words, 0);
  for (int64_t first = 0; first < world.largest_value(); first += most) {
    const int64_t count = world.gather(own, first, most, arrived);
    for (int64_t i = 0; i < count; ++i) seen[arrived[i] / 64] |= uint64_t{1} << (arrived[i] % 64);
  }
  int64_t count = 0;
  for (int64_t word = 0; word < words; ++word) {
    for (uint64_t left = seen[word]; left != 0; left &= left - 1)
      united[count++] = word * 64 + std::countr_zero(left);
  }
  return count;
}

void choose_slices(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<SlicesAttrs>();
  World* world = &World::get();
  const Shape slice = call.in(2).shape.erased(0);
  const int64_t words = (attrs.slices + 63) / 64;
  const int64_t most = std::min<int64_t>(attrs.capacity, 1 << 20) / world->size() + 1;
  kernel.scratch_bytes = (words + most * world->size()) * 8;
  visit_floating(call.in(2).dtype, [&]<class T>(T) {
    kernel.set(
        [=, width = slice.numel(),
         purpose = purpose_of(attrs.purpose, -attrs.slices - 1, slice, dtype_of<T>())](const Buffers& b) {
          const int64_t own = world->share() > 0 ? *b.in<int64_t>(0) : 0;
          if (const Fault fault = world->meet(purpose, own)) return fault;
          const int64_t* indices = b.in<int64_t>(1);
          int64_t* united = b.out<int64_t>(1);
          const int64_t count = *b.out<int64_t>(0) = unite(*world, indices, most, words, b.scratch, united);
          std::fill_n(b.out<T>(2), count * width, T{0});
          const double weight = world->weight();
          for (int64_t i = 0, place = 0; i < own; ++i) {
            while (united[place] != indices[i]) ++place;
            weigh(b.in<T>(2) + i * width, width, weight, b.out<T>(2) + place * width);
          }
          world->sum(b.out<T>(2), count * width, dtype_of<T>());
          return Fault{};
        });
  });
}

constexpr Op combine_op{.name = "mpi_combine",
                        .check = check_like_input,
                        .choose = choose_combine,
                        .backward = combine_backward,
                        .can_fail = true,
                        .has_effects = true};
/// (count, indices, values) -> the same three parts.
constexpr Op slices_op{.name = "mpi_mean_of_slices",
                       .check = check_slices,
                       .choose = choose_slices,
                       .can_fail = true,
                       .has_effects = true,
                       .any_length = true};
const OpRegistration exchange_ops{&combine_op, &slices_op};

}  // namespace

Tensor combine_over_ranks(const char* who, const Tensor& x, Combine how, uint64_t purpose) {
  require_dense(who, x);
  if (x.device() != Device::cpu) fail(who, "needs a tensor on the cpu, got one on {}", x.device());
  if (how == Combine::mean) require_floating(who, x.dtype());
  const Tensor operand = how == Combine::mean ? x : is_floating(x.dtype()) ? x.detach() : x.to(DType::i64);
  return apply_op(combine_op, {operand}, CombineAttrs{how, purpose});
}

Tensor mean_of_slices(const Tensor& x, uint64_t purpose) {
  const SparseParts& parts = impl(x).parts;
  const int64_t slices = x.size(parts.dim);
  // A plan cannot know how many slices the other ranks will bring, so it has room for all.
  int64_t capacity = slices;
  if (!recording()) {
    World& world = World::get();
    world.meet_or_throw("backward", parts.extent.item<int64_t>());
    capacity = std::min(slices, world.size() * world.largest_value());
  }
  const TensorList mean = apply_all(slices_op, {parts.extent, parts.indices, parts.values},
                                    SlicesAttrs{purpose, slices, capacity});
  return make_sparse(Layout::sliced, x.shape(), {mean[0], mean[1], mean[2], parts.dim});
}

}  // namespace spool::detail
