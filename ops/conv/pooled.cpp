#include "ops/internal/conv/pooled.hpp"

#include "ops/conv/gradient_shares.hpp"
#include "ops/conv/kernels/lane_conv.hpp"

namespace spool::detail {
namespace {

/// One padded image with its channels last, and filters in the same order.
struct ChannelsLast {
  ChannelsLast(const Op& op, const ConvAttrs& settings, int64_t image_channels)
      : kernels(&kernels::lane_kernels()), attrs(settings), channels(image_channels) {
    const int64_t padded = round_up(channels, kernels->lanes);
    // Vectors that are only read may straddle pixels. Those that are added to would stall on each other.
    // A load that straddles is slower, so padding is kept while it wastes no more than a quarter.
    const bool straddles =
        &op == &pooled_weight_grad_op && attrs.dilation.width == 1 && 4 * padded > 5 * channels;
    depth = straddles ? channels : padded;
    pitch = (attrs.image.width + 2 * attrs.padding.width) * depth;
    size = (attrs.image.height + 2 * attrs.padding.height) * pitch + kernels->lanes;
    row_vectors = divide_up(attrs.window.width * depth, kernels->lanes);
  }

  int64_t vectors() const { return attrs.window.height * row_vectors; }
  int64_t filter_size() const { return vectors() * kernels->lanes; }
  int64_t plane() const { return attrs.image.height * attrs.image.width; }
  int64_t places() const { return attrs.result.height * attrs.result.width; }
  /// The image, then the tables of a LaneImage and a PooledShape.
  int64_t worker_bytes() const { return whole_lines(4 * (size + plane() + places() + vectors())); }

  /// Calls `visit(offset in the weight, offset in the packed filters)` for every weight.
  template <class Visit>
  void for_each_weight(int64_t filters, const Visit& visit) const {
    int64_t at = 0;
    for (int64_t filter = 0; filter < filters; ++filter) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t y = 0; y < attrs.window.height; ++y) {
          const int64_t row = filter * filter_size() + y * row_vectors * kernels->lanes + channel;
          for (int64_t x = 0; x < attrs.window.width; ++x) visit(at++, row + x * depth);
        }
      }
    }
  }

  const kernels::LaneKernels* kernels;
  ConvAttrs attrs;
  int64_t channels;
  int64_t depth, pitch, size, row_vectors;
};

struct PooledPlan {
  PooledPlan(const Call& call, const Operand& image)
      : layout(call.op, call.attrs.as<ConvAttrs>(), image.shape[1]),
        batch(image.shape[0]),
        filters(call.in(0).shape[1]),
        winners(call.in(0).shape[2] * call.in(0).shape[3]),
        workers(workers_for(call.in(0).numel * layout.vectors() / 4)) {}

  int64_t multiply_adds() const {
    return batch * filters * winners * layout.channels * layout.attrs.window.height *
           layout.attrs.window.width;
  }
  float* image_of(const Buffers& buffers, int worker) const {
    return reinterpret_cast<float*>(static_cast<std::byte*>(buffers.scratch) +
                                    worker * layout.worker_bytes());
  }

  // These two write their tables behind a worker's image.
  kernels::LaneImage slots_for(float* image) const {
    const ConvAttrs& attrs = layout.attrs;
    auto* const slots = reinterpret_cast<int32_t*>(image + layout.size);
    int32_t* next = slots;
    for (int64_t y = attrs.padding.height; y < attrs.padding.height + attrs.image.height; ++y) {
      for (int64_t x = attrs.padding.width; x < attrs.padding.width + attrs.image.width; ++x) {
        *next++ = static_cast<int32_t>(y * layout.pitch + x * layout.depth);
      }
    }
    return {slots, layout.plane(), layout.plane()};
  }
  kernels::PooledShape shape_for(float* image) const {
    const ConvAttrs& attrs = layout.attrs;
    auto* const corners = reinterpret_cast<int32_t*>(image + layout.size) + layout.plane();
    int32_t* next = corners;
    for (int64_t y = 0; y < attrs.result.height; ++y) {
      for (int64_t x = 0; x < attrs.result.width; ++x) {
        *next++ = static_cast<int32_t>(y * attrs.stride.height * layout.pitch +
                                       x * attrs.stride.width * layout.depth);
      }
    }
    const int32_t* const reach = next;
    for (int64_t y = 0; y < attrs.window.height; ++y) {
      for (int64_t i = 0; i < attrs.window.width * layout.depth; i += layout.kernels->lanes) {
        *next++ =
            static_cast<int32_t>(y * attrs.dilation.height * layout.pitch +
                                 i / layout.depth * attrs.dilation.width * layout.depth + i % layout.depth);
      }
    }
    // Two vectors of winners at least, or loading and storing the filter would outweigh them.
    const int64_t band =
        std::max(divide_up(winners, divide_up(4 * layout.size, kernels::l1_share)), 2 * widest_vector);
    return {corners, reach, layout.vectors(), filters, winners, band};
  }

  ChannelsLast layout;
  int64_t batch, filters, winners;
  int workers;
};

void check_pooled_input_grad(const Call& call, ResultTypes& results) {
  const Size2d size = call.attrs.as<ConvAttrs>().image;
  results.add({call.in(0).shape[0], call.in(2).shape[1], size.height, size.width}, DType::f32);
}

void choose_input_grad(const Call& call, Kernel& kernel) {
  const PooledPlan plan(call, call.out());
  const int64_t packed_size = plan.filters * plan.layout.filter_size();
  kernel.multiply_adds = plan.multiply_adds();
  kernel.scratch_bytes = plan.workers * plan.layout.worker_bytes() + 4 * packed_size;
  kernel.set([plan, packed_size](const Buffers& buffers) {
    const ChannelsLast& layout = plan.layout;
    float* packed = plan.image_of(buffers, plan.workers);
    std::fill_n(packed, packed_size, 0.0F);
    layout.for_each_weight(plan.filters,
                           [&](int64_t from, int64_t to) { packed[to] = buffers.in<float>(2)[from]; });
    parallel_for(plan.workers, plan.batch, [&](int64_t begin, int64_t end, int worker) {
      float* image = plan.image_of(buffers, worker);
      const kernels::PooledShape shape = plan.shape_for(image);
      const kernels::LaneImage slots = plan.slots_for(image);
      const int64_t lanes = layout.kernels->lanes;
      kernels::Pacer pacer;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t at = i * plan.filters * plan.winners;
        std::fill_n(image, layout.size, 0.0F);
        layout.kernels->add_to_image(shape, buffers.in<float>(0) + at, buffers.in<int32_t>(1) + at, image,
                                     packed);
        float* out = buffers.out<float>() + i * layout.channels * layout.plane();
        for (int64_t first = 0; first < layout.channels; first += lanes) {
          layout.kernels->from_lanes(slots, std::min(lanes, layout.channels - first), image + first,
                                     out + first * layout.plane(), pacer);
        }
      }
    });
  });
}

void check_pooled_weight_grad(const Call& call, ResultTypes& results) {
  const Size2d size = call.attrs.as<ConvAttrs>().window;
  results.add({call.in(0).shape[1], call.in(2).shape[1], size.height, size.width}, DType::f32);
}

void choose_weight_grad(const Call& call, Kernel& kernel) {
  const PooledPlan plan(call, call.in(2));
  const GradientShares<float> shares(plan.batch, plan.filters * plan.layout.filter_size(),
                                     plan.workers * plan.layout.worker_bytes());
  kernel.multiply_adds = plan.multiply_adds();
  kernel.scratch_bytes = shares.scratch_end();
  kernel.set([plan, shares](const Buffers& buffers) {
    const ChannelsLast& layout = plan.layout;
    const float* total = shares.sum(plan.workers, buffers.scratch, [&](int worker) {
      float* image = plan.image_of(buffers, worker);
      std::fill_n(image, layout.size, 0.0F);
      return [&, image, shape = plan.shape_for(image), slots = plan.slots_for(image)](int64_t i, float* sum) {
        const int64_t lanes = layout.kernels->lanes;
        kernels::Pacer pacer;
        const float* in = buffers.in<float>(2) + i * layout.channels * layout.plane();
        // The last channels go first, since their vector may spill into the next pixel.
        for (int64_t first = (layout.channels - 1) / lanes * lanes; first >= 0; first -= lanes) {
          layout.kernels->to_lanes(slots, std::min(lanes, layout.channels - first),
                                   in + first * layout.plane(), image + first, pacer);
        }
        const int64_t at = i * plan.filters * plan.winners;
        layout.kernels->add_to_filters(shape, buffers.in<float>(0) + at, buffers.in<int32_t>(1) + at, image,
                                       sum);
      };
    });
    layout.for_each_weight(plan.filters,
                           [&](int64_t to, int64_t from) { buffers.out<float>()[to] = total[from]; });
  });
}

}  // namespace

constexpr Op pooled_input_grad_op{
    .name = "conv2d_pooled_input_grad", .check = check_pooled_input_grad, .choose = choose_input_grad};
constexpr Op pooled_weight_grad_op{
    .name = "conv2d_pooled_weight_grad", .check = check_pooled_weight_grad, .choose = choose_weight_grad};

bool pooled_is_faster(const Op& op, const ConvAttrs& attrs, int64_t channels, const Operand& pooled) {
  constexpr int64_t most_values = int64_t{1} << 22;  // Of a padded image in scratch, with 32-bit offsets.
  const int64_t height = attrs.image.height + 2 * attrs.padding.height;
  const int64_t width = attrs.image.width + 2 * attrs.padding.width;
  if (attrs.groups != 1 || pooled.dtype != DType::f32 || pooled.numel == 0 ||
      height > most_values / width / (channels + widest_vector)) {
    return false;
  }
  const ChannelsLast layout(op, attrs, channels);
  const int64_t lanes = layout.kernels->lanes;
  const int64_t filters = pooled.shape[1];
  // Rough counts of instructions. A product is a load and a multiply-add, with a store if it goes to the
  // image.
  constexpr int64_t finding_a_window = 8, transposing_a_vector = 8, packing_a_weight = 5,
                    unpooling_a_vector = 8;
  const int64_t per_winner = (&op == &pooled_input_grad_op ? 3 : 2) * layout.vectors() + finding_a_window;
  const int64_t terms = channels * attrs.window.height * attrs.window.width;
  // Packing the filters happens once, and all else for each image.
  const int64_t sparse = filters * pooled.shape[2] * pooled.shape[3] * per_winner +
                         transposing_a_vector * layout.plane() * divide_up(channels, lanes) +
                         packing_a_weight * filters * terms / pooled.shape[0];
  const int64_t dense = filters * layout.places() * (2 * terms + unpooling_a_vector) / lanes;
  return sparse < dense;
}

}  // namespace spool::detail
