// Moves the elements of a strided or broadcast operand to and from a contiguous block, in row-major order.
#pragma once
#include <cstddef>
#include <cstdint>

namespace spool::kernels {

class Walk {
 public:
  Walk() {}  // NOLINT: only the first rank_ dims are ever read
  /// Strides are in elements. Dims that follow each other in memory are merged.
  Walk(const int64_t* sizes, const int64_t* strides, int64_t rank, int64_t element_bytes);

  int64_t element_bytes() const { return element_bytes_; }
  bool is_contiguous() const { return rank_ == 1 && strides_[0] == 1; }
  /// How many elements lie side by side in memory before a jump.
  int64_t run_length() const { return strides_[0] == 1 ? sizes_[0] : 1; }
  /// After how many elements the walk starts over, as a broadcast operand does.
  int64_t period() const;
  /// The distance in bytes from the first element to element `index`.
  int64_t offset_of(int64_t index) const;

  /// Elements [begin, begin + count).
  void gather(const void* operand, int64_t begin, int64_t count, void* block) const;
  void scatter(void* operand, int64_t begin, int64_t count, const void* block) const;

 private:
  template <class Move>
  void for_each_run(int64_t begin, int64_t count, const Move& move) const;

  int32_t rank_;
  int32_t element_bytes_;
  int64_t sizes_[8];  ///< Innermost first.
  int64_t strides_[8];
};

}  // namespace spool::kernels
