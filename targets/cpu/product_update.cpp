// An optimizer's update as the sink of its gradient's product.
#include <algorithm>

#include "compiler/internal/uses.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/matmul.hpp"
#include "ops/internal/updates.hpp"
#include "targets/cpu/product_passes.hpp"

namespace spool::detail {
namespace {

struct ProductUpdateAttrs {
  ProductAttrs product;
  UpdateAttrs update;
};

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

void check_product_update(const Call& call, ResultTypes& results) {
  for (size_t i = 0; i < call.op.updates; ++i) results.add(call.in(i).shape, call.in(i).dtype);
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

void choose_product_update(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<ProductUpdateAttrs>();
  const size_t a = call.op.updates, b = a + 1, rate = a + 2;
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

/// The update's operands, with the product's a and b in place of the gradient.
constexpr Op product_update_op(uint32_t updates) {
  return {.name = "matmul+update",
          .check = check_product_update,
          .choose = choose_product_update,
          .updates = updates,
          .strided = true};
}
constexpr Op product_update_ops[max_results] = {product_update_op(1), product_update_op(2),
                                                product_update_op(3), product_update_op(4)};

/// Whether the update could take the product's sums as they are made.
bool can_stream(const Graph& graph, const Instruction& product, const Instruction& update) {
  const Value &made = product.results[0], &gradient = update.inputs[update.op->updates];
  if (made.type.dtype != DType::f32 || made.type.numel == 0 || gradient.buffer != made.buffer) return false;
  if (!graph.covers_buffer(made) || !graph.covers_buffer(gradient)) return false;
  if (product.inputs.size() > product_bias_input && product.inputs[product_bias_input].present())
    return false;
  const auto is_factor = [&](const Value& changed) {
    return changed.buffer == product.inputs[0].buffer || changed.buffer == product.inputs[1].buffer;
  };
  if (std::any_of(update.results.begin(), update.results.end(), is_factor)) return false;
  const ProductBatch batch(product.attrs.as<ProductAttrs>(), product.inputs[0].type, product.inputs[1].type);
  return batch.count == 1 &&
         (is_plain_descent(update.attrs.as<UpdateAttrs>()) || kernels::Gemm::suits_sink(batch.shape));
}

}  // namespace

void fuse_product_update(Graph& graph) {
  const Uses uses(graph);
  for (size_t index = 0; index < graph.code.size(); ++index) {
    Instruction& product = graph.code[index];
    if (product.op != &product_op) continue;
    const std::optional<size_t> reader = uses.sole_consumer(product.results[0].buffer);
    if (!reader) continue;
    Instruction& update = graph.code[*reader];
    if (!is_dense_update(*update.op) || !can_stream(graph, product, update) || !uses.can_move(index, *reader))
      continue;

    const auto gradient = update.inputs.begin() + update.op->updates;
    *gradient = product.inputs[1];
    update.inputs.insert(gradient, product.inputs[0]);
    update.attrs = ProductUpdateAttrs{product.attrs.as<ProductAttrs>(), update.attrs.as<UpdateAttrs>()};
    update.op = &product_update_ops[update.op->updates - 1];
    product.op = nullptr;
  }
  graph.sweep();
}

}  // namespace spool::detail
