#include "ops/internal/conv/block_worker.hpp"

#include <algorithm>

namespace spool::detail {

template <class T>
BlockWorker<T>::BlockWorker(const Correlation& problem, const Blocking& blocking,
                            const kernels::ConvKernels<T>& kernels, void* scratch, int worker)
    : problem_(problem), blocking_(blocking), kernels_(kernels) {
  std::byte* mine = static_cast<std::byte*>(scratch) + worker * blocking.scratch_bytes();
  live_ = reinterpret_cast<kernels::PixelRange*>(mine);
  terms_ = reinterpret_cast<kernels::ConvTerm*>(live_ + problem.rows.taps);
  packed_ = reinterpret_cast<T*>(mine + blocking.terms_bytes);
  planes_ = reinterpret_cast<T*>(mine + blocking.terms_bytes + blocking.packed_bytes);
}

template <class T>
void BlockWorker<T>::lay_out(const Block& block) {
  if (block.images.count == shape_.images.count && block.rows == shape_.rows &&
      block.columns == shape_.columns)
    return;
  const CorrelationAxis& down = problem_.rows;
  shape_ = block;
  rows_ = axis_layout(down, block.rows.count, true);
  columns_ = axis_layout(problem_.columns, block.columns.count,
                         blocking_.shares_columns || block.rows.count * block.images.count == 1);
  pitch_ = block.images.count * columns_.extent;
  pixels_ = block.rows.count * pitch_ - (columns_.extent - block.columns.count);
  copy_stride_ = spread_out(rows_.extent * pitch_);
  channel_stride_ = rows_.copies * columns_.copies * copy_stride_;
  listed_channels_ = 0;
  std::fill_n(packed_, blocking_.groups * blocking_.channels * channel_stride_ + widest_vector, T{0});
  for (int64_t y = 0; y < down.taps; ++y) {
    const Interval rows = within(down.origin + block.rows.first * down.stride + y * down.dilation,
                                 down.stride, block.rows.count, down.in_size);
    live_[y] = {rows.first * pitch_, (rows.first + rows.count) * pitch_};
  }
}

/// For apply_filters(), the terms go row by row of the window, so that whole rows can be left out.
template <class T>
void BlockWorker<T>::list_terms(int64_t channels) {
  const CorrelationAxis& down = problem_.rows;
  const CorrelationAxis& across = problem_.columns;
  listed_channels_ = channels;
  for (int64_t y = 0; y < down.taps; ++y) {
    for (int64_t x = 0; x < across.taps; ++x) {
      const int64_t run = (x % columns_.copies * rows_.copies + y % rows_.copies) * copy_stride_ +
                          y / rows_.copies * rows_.shift * pitch_ + x / columns_.copies * columns_.shift;
      const int64_t weight = down.weight_of(y) + across.weight_of(x);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t row = blocking_.long_runs ? channel * down.taps + y : y * channels + channel;
        terms_[row * across.taps + x] = {run + channel * channel_stride_,
                                         weight + channel * problem_.channel_stride};
      }
    }
  }
}

template <class T>
void BlockWorker<T>::pack(const Block& block, const T* in, int64_t first_channel, int64_t channels) {
  if (channels != listed_channels_) list_terms(channels);
  const CorrelationAxis& down = problem_.rows;
  const CorrelationAxis& across = problem_.columns;
  const int64_t plane = down.in_size * across.in_size;
  const int64_t image_stride = problem_.groups * problem_.channels * plane;
  in += block.images.first * image_stride + (block.groups.first * problem_.channels + first_channel) * plane;

  for (int64_t x = 0; x < columns_.copies; ++x) {
    const int64_t left = across.origin + block.columns.first * across.stride + x * across.dilation;
    const Interval columns = within(left, across.stride, columns_.extent, across.in_size);
    for (int64_t y = 0; y < rows_.copies; ++y) {
      const int64_t top = down.origin + block.rows.first * down.stride + y * down.dilation;
      const Interval rows = within(top, down.stride, rows_.extent, down.in_size);
      if (rows.count == 0 || columns.count == 0) continue;
      const kernels::Box box{block.groups.count * channels,
                             rows.count,
                             columns.count,
                             {plane, down.stride * across.in_size, across.stride},
                             {channel_stride_, pitch_, 1}};
      const T* from =
          in + (top + rows.first * down.stride) * across.in_size + left + columns.first * across.stride;
      T* to = packed_ + (x * rows_.copies + y) * copy_stride_ + rows.first * pitch_ + columns.first;
      for (int64_t image = 0; image < block.images.count; ++image) {
        kernels_.copy_box(box, from + image * image_stride, to + image * columns_.extent);
      }
    }
  }
}

/// Whether each filter's pixels lie in the output as they do in a run, so that kernels can work in place.
template <class T>
bool BlockWorker<T>::is_one_run(const Block& block) const {
  return block.images.count == 1 && problem_.rows.out_step == 1 && problem_.columns.out_step == 1 &&
         pixels_ == block.rows.count * block.columns.count && pixels_ >= kernels_.lanes;
}

template <class T>
kernels::ConvBlock BlockWorker<T>::sums_of(bool in_place) const {
  return {terms_,
          listed_channels_ * problem_.rows.taps * problem_.columns.taps,
          pixels_,
          problem_.filters,
          problem_.filter_stride,
          in_place ? problem_.rows.out_size * problem_.columns.out_size : spread_out(pixels_)};
}

template <class T>
int64_t BlockWorker<T>::output_offset(const Block& block) const {
  const CorrelationAxis& down = problem_.rows;
  const CorrelationAxis& across = problem_.columns;
  const int64_t plane = (block.images.first * problem_.groups + block.groups.first) * problem_.filters;
  return (plane * down.out_size + down.out_first + block.rows.first * down.out_step) * across.out_size +
         across.out_first + block.columns.first * across.out_step;
}

/// Between the planes in scratch and the block's place in the output.
template <class T>
void BlockWorker<T>::copy_planes(const Block& block, const T* from, T* to, bool to_output) const {
  const CorrelationAxis& down = problem_.rows;
  const CorrelationAxis& across = problem_.columns;
  kernels::Box box{block.groups.count * problem_.filters,
                   block.rows.count,
                   block.columns.count,
                   {spread_out(pixels_), pitch_, 1},
                   {down.out_size * across.out_size, down.out_step * across.out_size, across.out_step}};
  int64_t from_image = columns_.extent;
  int64_t to_image = problem_.groups * problem_.filters * box.to.plane;
  if (!to_output) {
    std::swap(box.from, box.to);
    std::swap(from_image, to_image);
  }
  for (int64_t image = 0; image < block.images.count; ++image) {
    kernels_.copy_box(box, from + image * from_image, to + image * to_image);
  }
}

template <class T>
void BlockWorker<T>::apply_filters(const Block& block, const T* in, const T* weight, const T* bias,
                                   const Epilogue& epilogue, T* out) {
  out += output_offset(block);
  weight += block.groups.first * problem_.weights_per_group;
  if (bias != nullptr) bias += block.groups.first * problem_.filters;
  lay_out(block);
  const bool in_place = is_one_run(block);
  for (int64_t first = 0; first < problem_.channels; first += blocking_.channels) {
    const int64_t channels = std::min(blocking_.channels, problem_.channels - first);
    pack(block, in, first, channels);
    // Sums that further channels will add to stay in scratch, where they can end in a whole vector.
    const bool to_output = in_place && first + channels == problem_.channels;
    kernels::ConvBlock sums = sums_of(to_output);
    T* planes = to_output ? out : planes_;
    if (!to_output) sums.pixels = divide_up(sums.pixels, kernels_.lanes) * kernels_.lanes;
    const kernels::LiveTerms live{live_, problem_.rows.taps};
    for (int64_t i = 0; i < block.groups.count; ++i) {
      const kernels::ConvStart<T> start{first > 0 ? planes_ : nullptr, spread_out(pixels_),
                                        bias != nullptr ? bias + i * problem_.filters : nullptr};
      kernels_.apply_filters(sums, live, packed_ + i * channels * channel_stride_,
                             weight + i * problem_.weights_per_group + first * problem_.channel_stride, start,
                             planes + i * problem_.filters * sums.plane_stride);
    }
  }
  if (epilogue.function != nullptr) {
    const int64_t plane_stride = sums_of(in_place).plane_stride;
    for (int64_t filter = 0; filter < block.groups.count * problem_.filters; ++filter) {
      epilogue.apply((in_place ? out : planes_) + filter * plane_stride, pixels_);
    }
  }
  if (!in_place) copy_planes(block, planes_, out, true);
}

template <class T>
void BlockWorker<T>::add_to_filters(const Block& block, const T* in, const T* out, T* weight,
                                    Interval chunks) {
  out += output_offset(block);
  weight += block.groups.first * problem_.weights_per_group;
  lay_out(block);
  const bool in_place = is_one_run(block);
  if (!in_place) copy_planes(block, out, planes_, false);
  const int64_t end = std::min((chunks.first + chunks.count) * blocking_.channels, problem_.channels);
  for (int64_t first = chunks.first * blocking_.channels; first < end; first += blocking_.channels) {
    const int64_t channels = std::min(blocking_.channels, problem_.channels - first);
    pack(block, in, first, channels);
    const kernels::ConvBlock sums = sums_of(in_place);
    for (int64_t i = 0; i < block.groups.count; ++i) {
      kernels_.add_to_filters(sums, packed_ + i * channels * channel_stride_,
                              (in_place ? out : planes_) + i * problem_.filters * sums.plane_stride,
                              weight + i * problem_.weights_per_group + first * problem_.channel_stride);
    }
  }
}

template class BlockWorker<float>;
template class BlockWorker<double>;

}  // namespace spool::detail
