#include "targets/cpu/fused_kernels.hpp"

#include <algorithm>

#include "core/internal/parallel.hpp"
#include "ops/internal/elementwise.hpp"

namespace spool::detail {
namespace {

/// What the sink needs for one step.
struct Stepping {
  kernels::UpdateStep<float> step;
  kernels::UpdateFn<float> run;
  int64_t columns;
};

void update_block(const void* context, const float* gradient, int64_t stride,
                  const kernels::GemmBlock& block) {
  const auto& stepping = *static_cast<const Stepping*>(context);
  stepping.run(
      stepping.step, gradient,
      {block.row * stepping.columns + block.column, block.columns, block.rows, stepping.columns, stride});
}

/// Such an update is one multiply-add, which the product can do in registers.
bool is_plain_descent(const UpdateAttrs& attrs) {
  return attrs.rule == UpdateRule::sgd && attrs.weight_decay == 0;
}

void run_parts(const kernels::Gemm& gemm, const kernels::GemmOperands& operands, const Buffers& buffers,
               const ProductWorkers& workers) {
  if (workers.count == 1) return gemm.run(operands, buffers.scratch);
  parallel_for(workers.count, workers.count, [&](int64_t part, int64_t /*end*/, int worker) {
    gemm.run(operands, workers.scratch_of(buffers, worker), part, workers.count);
  });
}

}  // namespace

bool suits_product_update(const Instruction& fused) {
  const auto& attrs = fused.attrs.as<ProductUpdateAttrs>();
  const Operand &weight = fused.results[0].type, &a = fused.inputs[fused.results.size()].type;
  if (weight.dtype != DType::f32 || weight.numel == 0) return false;
  return is_plain_descent(attrs.update) ||
         kernels::Gemm::suits_sink(ProductBatch(attrs.product, a, fused.inputs.back().type).shape);
}

void choose_product_update(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<ProductUpdateAttrs>();
  const size_t a = call.results.size(), rate = a + 1, b = a + 2;
  const ProductBatch batch(attrs.product, call.in(a), call.in(b));
  const kernels::GemmShape& shape = batch.shape;
  const bool plain = is_plain_descent(attrs.update);
  const auto gemm = plain ? kernels::Gemm(shape) : kernels::Gemm::for_sink(shape);
  const ProductWorkers workers(batch, gemm.nanoseconds + shape.m * shape.n / (plain ? 16 : 4),
                               gemm.scratch_bytes);
  kernel.scratch_bytes = workers.count * workers.scratch_stride;
  kernel.multiply_adds = shape.m * shape.n * shape.k;
  if (plain) {
    kernel.set([=, sign = attrs.update.maximize != 0 ? 1.0F : -1.0F](const Buffers& buffers) {
      auto* weight = buffers.out<float>();
      const float scale = sign * static_cast<float>(*buffers.in<double>(rate));
      run_parts(gemm, {buffers.in<float>(a), buffers.in<float>(b), weight, weight, scale}, buffers, workers);
    });
    return;
  }
  kernel.set([=, updater = Updater<float>(attrs.update)](const Buffers& buffers) {
    const Stepping stepping{updater.begin(buffers.results, *buffers.in<double>(rate)), updater.run,
                            gemm.shape.n};
    const auto& state = stepping.step.state;
    const kernels::GemmSink sink{
        update_block, &stepping, {stepping.step.parameter, state[0], state[1], state[2]}};
    run_parts(gemm, {.a = buffers.in<float>(a), .b = buffers.in<float>(b), .sink = &sink}, buffers, workers);
  });
}

BlockChain::BlockChain(const Instruction& instruction, Kernel& kernel) {
  static_assert(Chain::most_slots <= kernels::max_block_slots);
  const Chain& chain = Chain::of(instruction.attrs);
  const Operand& out = instruction.results[0].type;
  for (const std::vector<Value>* values : {&instruction.inputs, &instruction.results}) {
    for (const Value& value : *values) operands_.push_back(walk_of(value.type, out.shape));
  }
  for (const Chain::Step& step : chain.steps) {
    kernels::BlockStep& block = steps_.emplace_back(step_of(InstructionCall(step.instruction).call()));
    std::ranges::copy(step.inputs, block.inputs);
    block.result = step.result;
  }
  const kernels::BlockProgram program{operands_, instruction.inputs.size(), chain.slot_count, steps_};
  const kernels::BlockSchedule schedule(program, out.numel);
  kernel.scratch_bytes = schedule.scratch_bytes();
  kernel.set([=](const Buffers& buffers) { schedule.run(program, buffers); });
}

}  // namespace spool::detail
