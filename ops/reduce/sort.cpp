#include <spool/ops/indexing.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/sort.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/internal/parallel.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"

namespace spool::detail {
namespace {

/// The place breaks ties, so std::sort is stable without the memory that std::stable_sort would allocate.
struct Entry {
  bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : place < other.place;
  }
  uint64_t key;
  int64_t place;
};

/// Unsigned numbers in the order of the values.
template <class T>
uint64_t key_of(T value) {
  constexpr uint64_t sign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~uint64_t{0};
    const auto pattern = std::bit_cast<uint64_t>(value == 0 ? 0.0 : static_cast<double>(value));  // -0 is 0
    return (pattern & sign) != 0 ? ~pattern : pattern | sign;
  } else {
    return static_cast<uint64_t>(value) ^ sign;
  }
}

using ReadFn = void (*)(const void* x, int64_t first, int64_t size, int64_t stride, uint64_t flip,
                        Entry* entries);

template <class T>
void read_entries(const void* x, int64_t first, int64_t size, int64_t stride, uint64_t flip, Entry* entries) {
  for (int64_t i = 0; i < size; ++i)
    entries[i] = {key_of(static_cast<const T*>(x)[first + i * stride]) ^ flip, i};
}

void order_front(Entry* entries, int64_t count, int64_t size) {
  // A heap of the best so far wins only while few entries enter it.
  if (count < size / 8) return std::partial_sort(entries, entries + count, entries + size);
  std::sort(entries, entries + size);
}

void check_argsort(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<ArgsortAttrs>();
  results.add(call.in(0).shape.replaced(attrs.dim, attrs.count), DType::i64);
}

void choose_argsort(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<ArgsortAttrs>();
  const AroundDim extent(call.in(0).shape, attrs.dim);
  const int64_t lines = extent.outer * extent.inner;
  const int workers = static_cast<int>(std::min<int64_t>(workers_for(call.in(0).numel * 20), lines));
  const ReadFn read = visit_dtype(call.in(0).dtype, []<class T>(T) -> ReadFn { return read_entries<T>; });
  const uint64_t flip = attrs.descending != 0 ? ~uint64_t{0} : 0;
  kernel.scratch_bytes = workers * extent.size * int64_t{sizeof(Entry)};
  kernel.set([=, count = attrs.count](const Buffers& b) {
    parallel_for(workers, lines, [&](int64_t begin, int64_t end, int worker) {
      Entry* entries = static_cast<Entry*>(b.scratch) + worker * extent.size;
      for (int64_t line = begin; line < end; ++line) {
        const int64_t slab = line / extent.inner;
        const int64_t column = line % extent.inner;
        read(b.inputs[0], slab * extent.size * extent.inner + column, extent.size, extent.inner, flip,
             entries);
        order_front(entries, count, extent.size);
        int64_t* places = b.out<int64_t>() + slab * count * extent.inner + column;
        for (int64_t i = 0; i < count; ++i) places[i * extent.inner] = entries[i].place;
      }
    });
  });
}

const OpRegistration sort_ops{&argsort_op};

/// Checks `x` and `dim`, and gives the size along it; a scalar has one element.
int64_t line_length(const char* who, const Tensor& x, int64_t dim) {
  require_dense(who, x);
  dim = wrap_dim(who, dim, x.dim());
  return x.dim() == 0 ? 1 : x.size(dim);
}

Tensor places_in_order(const Tensor& x, int64_t dim, int64_t count, bool descending) {
  if (x.dim() == 0) {
    const Tensor places = places_in_order(unsqueeze(x, 0), 0, count, descending);
    return count == 1 ? squeeze(places) : places;
  }
  return apply_op(argsort_op, {x},
                  ArgsortAttrs{wrap_dim("argsort", dim, x.dim()), count, descending ? 1 : 0});
}

ValuesAndIndices with_values(const Tensor& x, const Tensor& places, int64_t dim) {
  if (x.dim() == 0) return {reshape(take_along_dim(x, places), places.shape()), places};
  return {take_along_dim(x, places, dim), places};
}

ValuesAndIndices extreme_along(const char* who, const Tensor& x, int64_t dim, bool keepdim, bool largest) {
  if (line_length(who, x, dim) == 0) fail(who, "dim {} of {} holds no element", dim, x.shape());
  const auto [values, places] = with_values(x, largest ? argmax(x, dim, true) : argmin(x, dim, true), dim);
  if (keepdim) return {values, places};
  return {squeeze(values, dim), squeeze(places, dim)};
}

}  // namespace

constexpr Op argsort_op{.name = "argsort", .check = check_argsort, .choose = choose_argsort};

}  // namespace spool::detail

namespace spool {

Tensor argsort(const Tensor& x, int64_t dim, bool descending) {
  return detail::places_in_order(x, dim, detail::line_length("argsort", x, dim), descending);
}

ValuesAndIndices sort(const Tensor& x, int64_t dim, bool descending) {
  const int64_t size = detail::line_length("sort", x, dim);
  return detail::with_values(x, detail::places_in_order(x, dim, size, descending), dim);
}

ValuesAndIndices topk(const Tensor& x, int64_t k, int64_t dim, bool largest) {
  const int64_t size = detail::line_length("topk", x, dim);
  if (k < 0 || k > size) detail::fail("topk", "k must be between 0 and the size {}, got {}", size, k);
  return detail::with_values(x, detail::places_in_order(x, dim, k, largest), dim);
}

ValuesAndIndices max(const Tensor& x, int64_t dim, bool keepdim) {
  return detail::extreme_along("max", x, dim, keepdim, true);
}
ValuesAndIndices min(const Tensor& x, int64_t dim, bool keepdim) {
  return detail::extreme_along("min", x, dim, keepdim, false);
}

}  // namespace spool
