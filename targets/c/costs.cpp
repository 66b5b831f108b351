// What the report says of a model's work, flash and stack. The last two depend on the user's compiler; the
// figures here are from GCC 12 for Thumb, and bench/cortex_m.cpp prints them beside what it measures.
#include <algorithm>

#include "ops/internal/recurrent.hpp"
#include "targets/c/int8/int8.hpp"
#include "targets/c/products/products.hpp"

namespace spool::detail::c {

int64_t multiply_adds(const Instruction& instruction) {
  const Op* op = instruction.op;
  const std::vector<Value>&in = instruction.inputs, &out = instruction.results;
  const auto with_filters = [](const Value& result, const Value& filters) {
    return result.type.numel * filters.type.shape.erased(0).numel();
  };
  if (op == &conv_op || op == &finished_conv_op) return with_filters(out[0], in[1]);
  if (op == &conv_input_grad_op) return with_filters(in[0], in[1]);
  if (op == &conv_weight_grad_op) return with_filters(in[1], out[0]);
  if (is_int8_product(instruction)) return with_filters(out[0], in[2]);
  if (op == &recurrence_op || op == &recurrence_backward_op) {
    const int64_t for_input = op == &recurrence_op || out[0].type.numel > 0 ? in[1].type.numel : 0;
    const int64_t for_weights = op == &recurrence_op ? 0 : out[1].type.numel + out[2].type.numel;
    return in[0].type.shape[0] * in[0].type.shape[1] * (for_input + in[2].type.numel + for_weights);
  }
  if (op != &product_op && op != &finished_product_op && op != &product_update_op && op != &check_product_op)
    return 0;
  const ProductBatch batch = product_batch(instruction);
  return batch.count * batch.shape.m * batch.shape.n * batch.shape.k;
}

void estimate_costs(const Used& used, ExportReport& report) {
  constexpr int64_t image_code_bytes = 2000, instruction_bytes = 60, layer_bytes = 700;
  report.flash_bytes = report.constant_bytes + image_code_bytes + instruction_bytes * used.instructions +
                       layer_bytes * std::ssize(used.layers);
  report.multiply_adds = used.multiply_adds;
  // No array on the stack grows with the model, and calls go no deeper than step, layer and C library. That
  // one needs far the most to reduce a large angle.
  constexpr int64_t frames_bytes = 768, angle_bytes = 512;
  const bool has_angles = std::ranges::any_of(used.pieces, [](const std::string& piece) {
    return is_among(piece.substr(0, piece.rfind('_')), " sin cos tan ");
  });
  report.stack_bytes = frames_bytes + (has_angles ? angle_bytes : 0) + 8 * used.most_parameters;
}

}  // namespace spool::detail::c
