// Convolution of a CSR batch, one image at a time. An image with few entries costs only those; a fuller one
// is spread out in scratch and goes through the dense kernels.
#include "core/internal/dtypes.hpp"
#include "ops/conv/choose.hpp"
#include "ops/conv/gradient_shares.hpp"
#include "ops/internal/conv/block_worker.hpp"

namespace spool::detail {
namespace {

/// About how many of the dense kernels' products cost as much as one product of an entry.
constexpr int64_t dense_advantage = 24;

/// The position along `axis` whose `tap` meets input `at`, or -1.
int64_t position_meeting(const CorrelationAxis& axis, int64_t at, int64_t tap) {
  int64_t position = at - axis.origin - tap * axis.dilation;
  if (axis.stride != 1) position = position % axis.stride == 0 ? position / axis.stride : -1;
  return position >= 0 && position < axis.positions ? position : -1;
}

template <class T>
struct CsrPlan {
  CsrPlan(const Call& call, const Operand& result, bool long_runs)
      : kernels(&kernels::conv_kernels(T{})),
        image(Correlation::forward(call.attrs.as<CsrConvAttrs>().conv, 1,
                                   call.attrs.as<CsrConvAttrs>().channels, result.shape[1])),
        blocking(image, sizeof(T), kernels->lanes, long_runs),
        batch(result.shape[0]),
        workers(workers_for(result.numel / 4 + call.in(2).numel * image.filters)) {}

  int64_t image_size() const {
    return image.groups * image.channels * image.rows.in_size * image.columns.in_size;
  }
  int64_t result_plane() const { return image.rows.out_size * image.columns.out_size; }
  int64_t result_size() const { return image.groups * image.filters * result_plane(); }
  int64_t image_bytes() const { return whole_lines(image_size() * int64_t{sizeof(T)}); }
  int64_t scratch_bytes() const { return workers * (blocking.scratch_bytes() + image_bytes()); }

  /// The image in `row` in the worker's scratch, or null if it has too few entries to be worth that.
  const T* densified(const Buffers& buffers, int64_t row, int worker) const {
    const auto* row_ptr = buffers.in<int64_t>(0);
    if ((row_ptr[row + 1] - row_ptr[row]) * dense_advantage < image_size()) return nullptr;
    T* dense = reinterpret_cast<T*>(static_cast<std::byte*>(buffers.scratch) +
                                    workers * blocking.scratch_bytes() + worker * image_bytes());
    std::fill_n(dense, image_size(), T{0});
    for (int64_t i = row_ptr[row]; i < row_ptr[row + 1]; ++i)
      dense[buffers.in<int64_t>(1)[i]] = buffers.in<T>(2)[i];
    return dense;
  }

  /// Calls `visit(value, weight offset, result offset)` for each product of the entries in `row`.
  template <class Visit>
  void for_each_product(const Buffers& buffers, int64_t row, const Visit& visit) const {
    const auto* row_ptr = buffers.in<int64_t>(0);
    const int64_t plane = result_plane();
    for (int64_t i = row_ptr[row]; i < row_ptr[row + 1]; ++i) {
      const T value = buffers.in<T>(2)[i];
      const int64_t line = buffers.in<int64_t>(1)[i] / image.columns.in_size;
      const int64_t x = buffers.in<int64_t>(1)[i] % image.columns.in_size;
      const int64_t channel = line / image.rows.in_size;
      const int64_t group = channel / image.channels;
      const int64_t first_weight =
          group * image.weights_per_group + channel % image.channels * image.channel_stride;
      for (int64_t tap_y = 0; tap_y < image.rows.taps; ++tap_y) {
        const int64_t out_y = position_meeting(image.rows, line % image.rows.in_size, tap_y);
        if (out_y < 0) continue;
        for (int64_t tap_x = 0; tap_x < image.columns.taps; ++tap_x) {
          const int64_t out_x = position_meeting(image.columns, x, tap_x);
          if (out_x < 0) continue;
          const int64_t weight = first_weight + tap_y * image.columns.taps + tap_x;
          const int64_t result = group * image.filters * plane + out_y * image.columns.out_size + out_x;
          for (int64_t f = 0; f < image.filters; ++f)
            visit(value, weight + f * image.filter_stride, result + f * plane);
        }
      }
    }
  }

  void convolve(const Buffers& buffers, int64_t row, int worker, BlockWorker<T>& blocks) const {
    const T* weight = buffers.in<T>(3);
    const T* bias = buffers.in<T>(4);
    T* out = buffers.out<T>() + row * result_size();
    if (const T* dense = densified(buffers, row, worker)) {
      for (int64_t i = 0; i < blocking.count(image); ++i) {
        blocks.apply_filters(blocking.at(image, i), dense, weight, bias, {}, out);
      }
      return;
    }
    for (int64_t f = 0; f < image.groups * image.filters; ++f) {
      kernels->fill(out + f * result_plane(), bias != nullptr ? bias[f] : T{0}, result_plane());
    }
    for_each_product(buffers, row, [&](T value, int64_t w, int64_t r) { out[r] += value * weight[w]; });
  }

  void add_to_weight(const Buffers& buffers, int64_t row, int worker, BlockWorker<T>& blocks, T* sum) const {
    const T* grad = buffers.in<T>(3) + row * result_size();
    if (const T* dense = densified(buffers, row, worker)) {
      for (int64_t i = 0; i < blocking.count(image); ++i)
        blocks.add_to_filters(blocking.at(image, i), dense, grad, sum);
    } else {
      for_each_product(buffers, row, [&](T value, int64_t w, int64_t r) { sum[w] += value * grad[r]; });
    }
  }

  const kernels::ConvKernels<T>* kernels;
  Correlation image;  ///< The convolution of one image.
  Blocking blocking;
  int64_t batch;
  int workers;
};

}  // namespace

void choose_conv_csr(const Call& call, Kernel& kernel) {
  visit_floating(call.out().dtype, [&]<class T>(T) {
    const CsrPlan<T> plan(call, call.out(), false);
    kernel.scratch_bytes = plan.scratch_bytes();
    kernel.set([plan](const Buffers& buffers) {
      parallel_for(plan.workers, plan.batch, [&](int64_t begin, int64_t end, int worker) {
        BlockWorker<T> blocks(plan.image, plan.blocking, *plan.kernels, buffers.scratch, worker);
        for (int64_t row = begin; row < end; ++row) plan.convolve(buffers, row, worker, blocks);
      });
    });
  });
}

void choose_conv_csr_weight_grad(const Call& call, Kernel& kernel) {
  visit_floating(call.out().dtype, [&]<class T>(T) {
    const CsrPlan<T> plan(call, call.in(3), true);
    const GradientShares<T> shares(plan.batch, call.out().numel, plan.scratch_bytes());
    kernel.scratch_bytes = shares.scratch_end();
    kernel.set([plan, shares](const Buffers& buffers) {
      const T* total = shares.sum(plan.workers, buffers.scratch, [&](int worker) {
        BlockWorker<T> blocks(plan.image, plan.blocking, *plan.kernels, buffers.scratch, worker);
        return [&, blocks, worker](int64_t row, T* sum) mutable {
          plan.add_to_weight(buffers, row, worker, blocks, sum);
        };
      });
      std::copy_n(total, shares.elements(), buffers.out<T>());
    });
  });
}

}  // namespace spool::detail
