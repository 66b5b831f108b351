#include "ops/index/kernels/indexing.hpp"

#include <algorithm>

#include "ops/elementwise/kernels/stream.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/index/kernels/indexing.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

/// Elements move as bytes, since T stands for every dtype of its size.
template <class T>
HWY_INLINE void copy_element(T* to, const T* from) {
  std::memcpy(to, from, sizeof(T));
}

struct Copy {
  template <class T>
  static HWY_INLINE void apply(T* to, const T* from, int64_t count) {
    const hn::ScalableTag<T> d;
    constexpr int64_t lanes = lanes_of<decltype(d)>;
    if (count < lanes) {
      for (int64_t i = 0; i < count; ++i) copy_element(to + i, from + i);
    } else if (count > 8 * lanes) {  // Below that, the call costs more than the copy.
      std::memcpy(to, from, static_cast<size_t>(count) * sizeof(T));
    } else {
      for (int64_t i = 0; i < count - lanes; i += lanes) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
      hn::StoreU(hn::LoadU(d, from + count - lanes), d, to + count - lanes);
    }
  }
};

struct Add {
  template <class T>
  static HWY_INLINE void apply(T* to, const T* from, int64_t count) {
    const hn::ScalableTag<T> d;
    constexpr int64_t lanes = lanes_of<decltype(d)>;
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + lanes <= count; i += lanes) {
      hn::StoreU(hn::Add(hn::LoadU(d, to + i), hn::LoadU(d, from + i)), d, to + i);
    }
    for (; i < count; ++i) to[i] = static_cast<T>(to[i] + from[i]);
  }
};

/// The sum of booleans.
struct Either {
  static HWY_INLINE void apply(uint8_t* to, const uint8_t* from, int64_t count) {
    map_lanes(
        to, count, [](auto a, auto b) HWY_ATTR { return hn::Or(a, b); }, to, from);
  }
};

/// Where an index moves a single element, even a well-predicted branch on its type costs too much.
template <class Body>
HWY_INLINE void visit_index(IndexList index, const Body& body) {
  if (index.wide) return body(static_cast<const int64_t*>(index.values));
  body(static_cast<const int32_t*>(index.values));
}

template <class T>
HWY_INLINE void gather_elements(const GatherPlan plan, const T* x, IndexList index, T* out, int64_t first,
                                int64_t last) {
  visit_index(index, [=](const auto* slots) HWY_ATTR {
#pragma GCC unroll 2
    for (int64_t i = first; i < last; ++i) {
      T element = 0;
      if (HWY_LIKELY(slots[i] != plan.skipped)) copy_element(&element, x + slots[i] * plan.slot_stride);
      copy_element(out + i, &element);
    }
  });
}

template <class T>
HWY_INLINE void gather_slices(const GatherPlan plan, const T* x, IndexList index, T* out, int64_t first,
                              int64_t last) {
  const int64_t bytes = plan.inner * int64_t{sizeof(T)};
  for (int64_t i = first; i < last; ++i) {
    if (i + slices_ahead < last && index[i + slices_ahead] != plan.skipped) {
      prefetch_start(x + index[i + slices_ahead] * plan.slot_stride, bytes);
    }
    const int64_t slot = index[i];
    T* to = out + i * plan.inner;
    if (slot == plan.skipped) {
      std::memset(to, 0, static_cast<size_t>(bytes));
    } else if (plan.inner_stride == 1 && plan.streams) {
      stream_bytes(to, x + slot * plan.slot_stride, bytes);
    } else if (plan.inner_stride == 1) {
      Copy::apply(to, x + slot * plan.slot_stride, plan.inner);
    } else {
      const T* from = x + slot * plan.slot_stride;
      for (int64_t k = 0; k < plan.inner; ++k) copy_element(to + k, from + k * plan.inner_stride);
    }
  }
}

template <class T>
void gather(const GatherPlan& plan, const void* x, IndexList index, void* out, int64_t begin, int64_t end) {
  for (int64_t outer = begin / plan.count; outer * plan.count < end; ++outer) {
    const int64_t start = outer * plan.count;
    const int64_t first = std::max<int64_t>(begin - start, 0);
    const int64_t last = std::min(end - start, plan.count);
    const T* from = static_cast<const T*>(x) + outer * plan.outer_stride;
    T* to = static_cast<T*>(out) + start * plan.inner;
    if (plan.inner == 1) {
      gather_elements(plan, from, index, to, first, last);
    } else {
      gather_slices(plan, from, index, to, first, last);
    }
  }
  if (plan.streams) finish_streams();
}

template <class T, class Write>
HWY_INLINE void spread_elements(const SpreadPlan plan, T* x, const T* collection, IndexList to, int64_t low,
                                int64_t high) {
  visit_index(to, [=](const auto* slots) HWY_ATTR {
    for (int64_t i = 0; i < plan.count; ++i) {
      const int64_t slot = slots[i];
      if (HWY_LIKELY(slot >= low && slot < high && slot != plan.skipped))
        Write::apply(x + slot, collection + i, 1);
    }
  });
}

template <class T, class Write>
HWY_INLINE void spread_slices(const SpreadPlan plan, T* x, const T* collection, IndexList to, IndexList from,
                              int64_t low, int64_t high) {
  for (int64_t i = 0; i < plan.count; ++i) {
    if (i + slices_ahead < plan.count) {
      const int64_t coming = to[i + slices_ahead];
      if (coming >= low && coming < high)
        prefetch_start(x + coming * plan.inner, plan.inner * int64_t{sizeof(T)});
    }
    const int64_t slot = to[i];
    const int64_t first = std::max(slot, low);
    const int64_t last = std::min(slot + plan.run, high);
    if (first >= last || slot == plan.skipped) continue;
    const int64_t source = (from.values != nullptr ? from[i] : i) + first - slot;
    Write::apply(x + first * plan.inner, collection + source * plan.inner, (last - first) * plan.inner);
  }
}

template <class T, class Write>
void spread(const SpreadPlan& plan, void* x, const void* collection, IndexList to, IndexList from,
            int64_t begin, int64_t end) {
  for (int64_t outer = begin / plan.size; outer * plan.size < end; ++outer) {
    const int64_t start = outer * plan.size;
    const int64_t low = std::max<int64_t>(begin - start, 0);
    const int64_t high = std::min(end - start, plan.size);
    T* target = static_cast<T*>(x) + start * plan.inner;
    const T* source = static_cast<const T*>(collection) + outer * plan.collection_size * plan.inner;
    if (plan.inner == 1 && from.values == nullptr) {
      spread_elements<T, Write>(plan, target, source, to, low, high);
    } else {
      spread_slices<T, Write>(plan, target, source, to, from, low, high);
    }
  }
}

GatherFn pick_gather(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return gather<uint8_t>;
    case 2: return gather<uint16_t>;
    case 4: return gather<uint32_t>;
    default: return gather<uint64_t>;
  }
}

SpreadFn pick_spread(DType dtype, bool accumulate) {
  if (accumulate && dtype == DType::f32) return spread<float, Add>;
  if (accumulate && dtype == DType::f64) return spread<double, Add>;
  if (accumulate && dtype == DType::boolean) return spread<uint8_t, Either>;
  switch (size_of(dtype)) {  // Unsigned, so that integer sums wrap around.
    case 1: return accumulate ? spread<uint8_t, Add> : spread<uint8_t, Copy>;
    case 2: return spread<uint16_t, Copy>;
    case 4: return accumulate ? spread<uint32_t, Add> : spread<uint32_t, Copy>;
    default: return accumulate ? spread<uint64_t, Add> : spread<uint64_t, Copy>;
  }
}

}  // namespace
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {

HWY_EXPORT(pick_gather);
HWY_EXPORT(pick_spread);

GatherFn gather_kernel(DType dtype) { return HWY_DYNAMIC_DISPATCH(pick_gather)(dtype); }
SpreadFn spread_kernel(DType dtype, bool accumulate) {
  return HWY_DYNAMIC_DISPATCH(pick_spread)(dtype, accumulate);
}

}  // namespace spool::kernels
#endif
