#include "ops/internal/conv/fused.hpp"

#include "ops/conv/choose.hpp"
#include "ops/conv/gradient_shares.hpp"
#include "ops/internal/conv/block_worker.hpp"
#include "ops/pool/pool_shape.hpp"

namespace spool::detail {
namespace {

/// A convolution in chunks of as many images as a block holds. Scratch has every worker's blocks, then every
/// worker's result for one chunk.
struct ChunkedConv {
  ChunkedConv(const FusedConv& fused, const Operand& image, const Operand& pooled, bool for_weight)
      : kernels(&kernels::conv_kernels(float{})),
        pool_kernels(&kernels::pool_kernels(float{})),
        problem(Correlation::forward(fused.conv, image.shape[0], image.shape[1], pooled.shape[1])),
        blocking(problem, sizeof(float), kernels->lanes, for_weight),
        pool(pool_shape(
            fused.max_pool.value())),  // NOLINT(bugprone-unchecked-optional-access): these ops have one
        workers(problem.workers()) {}

  int64_t count() const { return divide_up(problem.batch, blocking.images); }
  Correlation chunk(int64_t index) const {
    Correlation part = problem;
    part.batch = std::min(blocking.images, problem.batch - index * blocking.images);
    return part;
  }
  int64_t planes(int64_t images) const { return images * problem.groups * problem.filters; }
  int64_t pooled_size(int64_t images) const {
    return planes(images) * pool.rows.windows * pool.columns.windows;
  }
  int64_t pooled_offset(int64_t index) const { return index * pooled_size(blocking.images); }
  int64_t image_offset(int64_t index) const {
    return index * blocking.images * problem.groups * problem.channels * problem.rows.in_size *
           problem.columns.in_size;
  }

  int64_t result_start(int worker) const {
    return workers * blocking.scratch_bytes() +
           worker * whole_lines(4 * planes(blocking.images) * pool.rows.size * pool.columns.size);
  }
  float* result_of(const Buffers& buffers, int worker) const {
    return reinterpret_cast<float*>(static_cast<std::byte*>(buffers.scratch) + result_start(worker));
  }

  const kernels::ConvKernels<float>* kernels;
  const kernels::PoolKernels<float>* pool_kernels;
  Correlation problem;
  Blocking blocking;
  kernels::PoolShape pool;
  int workers;
};

void check_fused_conv(const Call& call, ResultTypes& results) {
  const FusedConv& fused = FusedConv::of(call.attrs);
  const Op* const plain[] = {&conv_op, &conv_input_grad_op, &conv_weight_grad_op};
  plain[static_cast<size_t>(fused.pass)]->check({call.op, fused.conv, call.inputs, call.results}, results);
}

void choose_fused_conv(const Call& call, Kernel& kernel) {
  const FusedConv& fused = FusedConv::of(call.attrs);
  ConvJob job = conv_job(fused.pass, fused.conv, call);
  job.image_in_lanes = fused.image_in_lanes;
  job.result_in_lanes = fused.result_in_lanes;
  choose_conv_job(job, call.out().dtype, fused.activation, kernel);
}

void check_conv_and_pool(const Call& call, ResultTypes& results) {
  const Size2d size =
      FusedConv::of(call.attrs).max_pool.value().result;  // NOLINT(bugprone-unchecked-optional-access)
  results.add({call.in(0).shape[0], call.in(1).shape[0], size.height, size.width}, DType::f32);
  results.add(results[0].shape, DType::i32);
}

void choose_conv_and_pool(const Call& call, Kernel& kernel) {
  const FusedConv& fused = FusedConv::of(call.attrs);
  const ChunkedConv plan(fused, call.in(0), call.out(), false);
  kernel.multiply_adds = plan.problem.multiply_adds();
  kernel.scratch_bytes = plan.result_start(plan.workers);
  kernel.set([plan, activation = fused.activation](const Buffers& buffers) {
    parallel_for(plan.workers, plan.count(), [&](int64_t begin, int64_t end, int worker) {
      BlockWorker<float> blocks(plan.problem, plan.blocking, *plan.kernels, buffers.scratch, worker);
      float* const result = plan.result_of(buffers, worker);
      for (int64_t index = begin; index < end; ++index) {
        const Correlation chunk = plan.chunk(index);
        for (int64_t i = 0; i < plan.blocking.count(chunk); ++i) {
          blocks.apply_filters(plan.blocking.at(chunk, i), buffers.in<float>(0) + plan.image_offset(index),
                               buffers.in<float>(1), buffers.in<float>(2), {}, result);
        }
        float* const pooled = buffers.out<float>(0) + plan.pooled_offset(index);
        plan.pool_kernels->max_pool(plan.pool, plan.planes(chunk.batch), result, pooled,
                                    buffers.out<int32_t>(1) + plan.pooled_offset(index));
        activation.apply(pooled, plan.pooled_size(chunk.batch));
      }
    });
  });
}

void check_unpool_and_weight_grad(const Call& call, ResultTypes& results) {
  const ConvAttrs& conv = FusedConv::of(call.attrs).conv;
  results.add({call.in(0).shape[1], call.in(2).shape[1] / conv.groups, conv.window.height, conv.window.width},
              DType::f32);
}

void choose_unpool_and_weight_grad(const Call& call, Kernel& kernel) {
  const ChunkedConv plan(FusedConv::of(call.attrs), call.in(2), call.in(0), true);
  const GradientShares<float> shares(plan.count(), call.out().numel, plan.result_start(plan.workers));
  kernel.multiply_adds = plan.problem.multiply_adds();
  kernel.scratch_bytes = shares.scratch_end();
  kernel.set([plan, shares](const Buffers& buffers) {
    const float* total = shares.sum(plan.workers, buffers.scratch, [&](int worker) {
      BlockWorker<float> blocks(plan.problem, plan.blocking, *plan.kernels, buffers.scratch, worker);
      return [&, blocks, result = plan.result_of(buffers, worker)](int64_t index, float* sum) mutable {
        const Correlation chunk = plan.chunk(index);
        plan.pool_kernels->max_unpool(plan.pool, plan.planes(chunk.batch),
                                      buffers.in<float>(0) + plan.pooled_offset(index),
                                      buffers.in<int32_t>(1) + plan.pooled_offset(index), result);
        for (int64_t i = 0; i < plan.blocking.count(chunk); ++i) {
          blocks.add_to_filters(plan.blocking.at(chunk, i), buffers.in<float>(2) + plan.image_offset(index),
                                result, sum);
        }
      };
    });
    std::copy_n(total, shares.elements(), buffers.out<float>());
  });
}

}  // namespace

Attrs FusedConv::attrs() const {
  auto owned = std::make_shared<const FusedConv>(*this);
  Attrs attrs(owned.get());
  attrs.owner = std::move(owned);
  return attrs;
}

const FusedConv& FusedConv::of(const Attrs& attrs) { return *attrs.as<const FusedConv*>(); }

constexpr Op activated_conv_op{
    .name = "conv2d+activation", .check = check_fused_conv, .choose = choose_fused_conv};
constexpr Op conv_in_lanes_ops[3]{
    {.name = "conv2d_in_lanes", .check = check_fused_conv, .choose = choose_fused_conv},
    {.name = "conv_transpose2d_in_lanes", .check = check_fused_conv, .choose = choose_fused_conv},
    {.name = "conv2d_weight_grad_in_lanes", .check = check_fused_conv, .choose = choose_fused_conv}};
constexpr Op conv_and_pool_op{
    .name = "conv2d+max_pool2d", .check = check_conv_and_pool, .choose = choose_conv_and_pool};
constexpr Op unpool_and_weight_grad_op{.name = "max_unpool2d+conv2d_weight_grad",
                                       .check = check_unpool_and_weight_grad,
                                       .choose = choose_unpool_and_weight_grad};

bool suits_pooling_in_scratch(ConvPass pass, const ConvAttrs& attrs, const Operand& image,
                              const Operand& result) {
  const int64_t batch = result.shape[0];
  // Threads need several chunks.
  return result.dtype == DType::f32 && batch >= 4 &&
         fastest_method({Correlation::forward(attrs, batch, image.shape[1], result.shape[1]), pass}).method ==
             ConvMethod::packed;
}

}  // namespace spool::detail
