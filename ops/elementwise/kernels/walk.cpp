#include "ops/internal/kernels/walk.hpp"

#include <algorithm>
#include <cstring>

#include "core/internal/compiler.hpp"

namespace spool::kernels {
namespace {

/// Calls `body` with the element size as a constant, so that each memcpy of an element is one move.
template <class Body>
void visit_size(int64_t bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

template <int64_t bytes>
SPOOL_ALWAYS_INLINE inline void move_run(std::byte* to, int64_t to_stride, const std::byte* from,
                                         int64_t from_stride, int64_t count) {
  constexpr int64_t chunk = 32 / bytes;
  // A call to memcpy costs more than a short run does.
  constexpr int64_t long_run = 512 / bytes;
  int64_t done = 0;
  if (to_stride == 1 && from_stride == 1) {
    if (count >= long_run)
      return static_cast<void>(std::memcpy(to, from, static_cast<size_t>(count * bytes)));
    for (; done + chunk <= count; done += chunk)
      std::memcpy(to + done * bytes, from + done * bytes, chunk * bytes);
  } else if (to_stride == 1 && from_stride == 0 && count >= chunk) {
    std::byte repeated[chunk * bytes];
#pragma GCC unroll 32
    for (int64_t i = 0; i < chunk; ++i) std::memcpy(repeated + i * bytes, from, bytes);
    for (; done + chunk <= count; done += chunk) std::memcpy(to + done * bytes, repeated, chunk * bytes);
  }
  for (; done < count; ++done)
    std::memcpy(to + done * to_stride * bytes, from + done * from_stride * bytes, bytes);
}

}  // namespace

Walk::Walk(const int64_t* sizes, const int64_t* strides, int64_t rank, int64_t element_bytes)
    : rank_(0), element_bytes_(static_cast<int32_t>(element_bytes)) {
  for (int64_t dim = rank - 1; dim >= 0; --dim) {
    if (sizes[dim] == 1) continue;
    if (rank_ > 0 && strides[dim] == sizes_[rank_ - 1] * strides_[rank_ - 1]) {
      sizes_[rank_ - 1] *= sizes[dim];
    } else {
      sizes_[rank_] = sizes[dim];
      strides_[rank_++] = strides[dim];
    }
  }
  if (rank_ == 0) sizes_[0] = strides_[0] = rank_ = 1;
}

int64_t Walk::period() const {
  int64_t period = 1;
  for (int dim = 0; dim < rank_ - (strides_[rank_ - 1] == 0 ? 1 : 0); ++dim) period *= sizes_[dim];
  return period;
}

int64_t Walk::offset_of(int64_t index) const {
  int64_t offset = 0;
  for (int dim = 0; dim < rank_ - 1; ++dim) {
    offset += index % sizes_[dim] * strides_[dim];
    index /= sizes_[dim];
  }
  return (offset + index * strides_[rank_ - 1]) * element_bytes_;
}

/// Calls move(offset in the operand, offset in the block, length) for each stretch along the innermost dim.
template <class Move>
void Walk::for_each_run(int64_t begin, int64_t count, const Move& move) const {
  int64_t position[8] = {};
  int64_t offset = 0;
  for (int dim = 0; dim < rank_ && begin > 0; ++dim) {
    position[dim] = begin % sizes_[dim];
    offset += position[dim] * strides_[dim];
    begin /= sizes_[dim];
  }
  const int64_t run = sizes_[0];
  int64_t skipped = position[0];
  offset -= skipped * strides_[0];
  for (int64_t done = 0; done < count; skipped = 0) {
    const int64_t length = std::min(run - skipped, count - done);
    move(offset + skipped * strides_[0], done, length);
    done += length;
    for (int dim = 1; dim < rank_; ++dim) {
      offset += strides_[dim];
      if (++position[dim] < sizes_[dim]) break;
      offset -= sizes_[dim] * strides_[dim];
      position[dim] = 0;
    }
  }
}

void Walk::gather(const void* operand, int64_t begin, int64_t count, void* block) const {
  visit_size(element_bytes_, [&]<class Element>(Element) {
    constexpr int64_t bytes = sizeof(Element);
    for_each_run(begin, count,
                 [operand, block, stride = strides_[0]](int64_t offset, int64_t done, int64_t length) {
                   move_run<bytes>(static_cast<std::byte*>(block) + done * bytes, 1,
                                   static_cast<const std::byte*>(operand) + offset * bytes, stride, length);
                 });
  });
}

void Walk::scatter(void* operand, int64_t begin, int64_t count, const void* block) const {
  visit_size(element_bytes_, [&]<class Element>(Element) {
    constexpr int64_t bytes = sizeof(Element);
    for_each_run(begin, count,
                 [operand, block, stride = strides_[0]](int64_t offset, int64_t done, int64_t length) {
                   move_run<bytes>(static_cast<std::byte*>(operand) + offset * bytes, stride,
                                   static_cast<const std::byte*>(block) + done * bytes, 1, length);
                 });
  });
}

}  // namespace spool::kernels
