// Recurrences, as one loop whatever their length.
#include "ops/internal/recurrent.hpp"
#include "targets/c/products/products.hpp"

namespace spool::detail::c {
namespace {

void emit_recurrence(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<RecurrentAttrs>();
  const bool forward = instruction.op == &recurrence_op;
  const int64_t steps = instruction.inputs[0].type.shape[0], batch = instruction.inputs[0].type.shape[1];
  const int64_t gates = instruction.inputs[1].type.shape[0], inputs = instruction.inputs[1].type.shape[1];
  const int64_t hidden = instruction.inputs[2].type.shape[1];
  const size_t first_state = forward ? 2 : 4;
  for (size_t i = forward ? first_state : 0; i < instruction.results.size(); ++i) {
    const Value given = i < first_state ? Value{} : input(instruction, 5 + i - first_state);
    given.present() ? emitter.copy(instruction.results[i], given) : emitter.clear(instruction.results[i]);
  }
  if (batch == 0 || hidden == 0) return;

  const auto with_weight = [&](int64_t width, size_t bias, const char* backward_finish) {
    const char* finish = input(instruction, bias).present() ? ".channel_column = 1, .shifts = 1" : "";
    return (forward ? Product{1, gates, width, {0, 1}, {1, width}, {0, 1}, finish}
                    : Product{1, width, gates, {0, 1}, {width, 1}, {0, 1}, backward_finish})
        .fields();
  };
  const auto of_weight = [&](int64_t width) {
    return Product{gates, width, 1, {1, 0}, {0, 1}, {width, 1}, ".adds = 1"}.fields();
  };
  std::string fields = fmt::format(
      ".steps = {}, .batch = {}, .inputs = {}, .hidden = {}, .gates = {}, .kept = {}, .is_lstm = {:d}, "
      ".is_gru = {:d}, .is_tanh = {:d}, .descends = {:d}, .batch_first = {}, .with_input = {{{}}}, "
      ".with_state = {{{}}}",
      steps, batch, inputs, hidden, gates, kept_by(attrs.cell) * hidden, attrs.cell == Cell::lstm,
      attrs.cell == Cell::gru, attrs.cell == Cell::tanh, (attrs.reverse != 0) == forward, attrs.time_dim,
      with_weight(inputs, 3, ""), with_weight(hidden, 4, ".adds = 1"));
  if (!forward)
    fields += fmt::format(", .of_input = {{{}}}, .of_state = {{{}}}", of_weight(inputs), of_weight(hidden));

  std::vector<Argument> arguments;
  for (const size_t i : {0U, 1U, 2U, 3U, 4U, 7U}) arguments.push_back(emitter.reads(input(instruction, i)));
  for (size_t i = 0; i < first_state + 2; ++i)
    arguments.push_back(
        emitter.writes(result(instruction, i).type.numel > 0 ? result(instruction, i) : Value{}));
  arguments.push_back(emitter.scratch(instruction));
  emitter.line(emitter.specialized(instruction.op->name, "recurrence_shape", fields, arguments) + ";");
}

}  // namespace

CKernels recurrent_kernels() {
  return {{&recurrence_op, emit_recurrence}, {&recurrence_backward_op, emit_recurrence}};
}

}  // namespace spool::detail::c
