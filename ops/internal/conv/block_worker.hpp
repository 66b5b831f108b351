#pragma once
#include "ops/internal/conv/blocks.hpp"

namespace spool::detail {

/// Packs blocks in one worker's scratch, and runs the kernels on them.
template <class T>
class BlockWorker {
 public:
  BlockWorker(const Correlation& problem, const Blocking& blocking, const kernels::ConvKernels<T>& kernels,
              void* scratch, int worker);

  void apply_filters(const Block& block, const T* in, const T* weight, const T* bias,
                     const Epilogue& epilogue, T* out);
  /// `chunks` counts in channels that are packed at one time.
  void add_to_filters(const Block& block, const T* in, const T* out, T* weight, Interval chunks);
  void add_to_filters(const Block& block, const T* in, const T* out, T* weight) {
    add_to_filters(block, in, out, weight, {0, divide_up(problem_.channels, blocking_.channels)});
  }

 private:
  void lay_out(const Block& block);
  void list_terms(int64_t channels);
  void pack(const Block& block, const T* in, int64_t first_channel, int64_t channels);
  bool is_one_run(const Block& block) const;
  kernels::ConvBlock sums_of(bool in_place) const;
  int64_t output_offset(const Block& block) const;
  void copy_planes(const Block& block, const T* from, T* to, bool to_output) const;

  const Correlation& problem_;
  const Blocking& blocking_;
  const kernels::ConvKernels<T>& kernels_;
  kernels::PixelRange* live_;
  kernels::ConvTerm* terms_;
  T* packed_;
  T* planes_;

  // The layout of the block packed last. Its padding stays zero for as long as blocks are alike.
  Block shape_;
  AxisLayout rows_{}, columns_{};
  int64_t pitch_ = 0, copy_stride_ = 0, channel_stride_ = 0;
  int64_t pixels_ = 0;  ///< In a run, with any gaps between its rows.
  int64_t listed_channels_ = 0;
};

}  // namespace spool::detail
