#include "targets/c/emitter.hpp"

#include <algorithm>

#include "compiler/internal/checks.hpp"
#include "compiler/internal/uses.hpp"

namespace spool::detail::c {
namespace {

void require_kernels(const Function& function) {
  std::vector<std::string> missing;
  for (const Instruction& instruction : function.graph.code) {
    if (kernel_for(*instruction.op) == nullptr && std::ranges::count(missing, instruction.op->name) == 0)
      missing.emplace_back(instruction.op->name);
  }
  if (!missing.empty())
    fail(who, "step {} needs ops that exported C does not have: {}", function.name, listed(missing));
}

std::string summary_of(const Instruction& instruction) {
  if (instruction.results.empty()) return fmt::format("  // {}\n", instruction.op->name);
  return fmt::format("  // {} -> {}\n", instruction.op->name, instruction.results[0].type.shape);
}

class FunctionWriter {
 public:
  FunctionWriter(const std::string& model_name, const Function& function, const Work& work,
                 const Tensors& tensors, Used& used)
      : macros_(in_capitals(model_name)),
        function_(function),
        graph_(function.graph),
        work_(work),
        used_(used),
        emitter_(function, work, tensors, used) {}

  std::string body() {
    const Checks checks = checks_of(graph_);
    const bool may_skip = checks.can_skip;
    std::string text;
    for (size_t place = 0; place < graph_.code.size(); ++place) {
      text += statements(graph_.code[place], checks.roles[place]);
      if (may_skip && place + 1 == checks.end) text += undo("skipped");
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      if (graph_.outputs[i].type.numel == 0)
        emitter_.line("(void)" + function_.output_names[i] + ";");
      else
        emitter_.copy(function_.output_names[i], graph_.outputs[i]);
    }
    text += "\n" + emitter_.take();
    text += ending(may_skip ? fmt::format("skipped ? {0}_SKIPPED : {0}_OK", macros_) : macros_ + "_OK");
    if (checks.can_refuse) text += "\nrefused:\n" + undo("") + ending(macros_ + "_BAD_VALUE");
    return declarations() + (may_skip ? "  int skipped = 0;\n" : "") + text;
  }

 private:
  std::string statements(const Instruction& instruction, Checks::Role role) {
    if (!has_work(instruction)) return "";
    emitter_.on_failure = role.failure == Checks::Failure::skips ? "skipped = 1;" : "goto refused;";
    const std::string barrier = ++used_.instructions % 16 == 0 ? forget_addresses() : "";
    used_.multiply_adds += multiply_adds(instruction);
    kernel_for (*instruction.op)(emitter_, instruction);
    const std::string code = emitter_.take(role.left_out_if_skipped ? "!skipped" : "");
    return code.empty() ? barrier : "\n" + barrier + summary_of(instruction) + code;
  }

  /// GCC keeps each address that it will need again, so without this the stack would grow with the step.
  std::string forget_addresses() {
    used_.pieces.emplace_back("SPOOL_OPAQUE");
    emitter_.line("SPOOL_OPAQUE(state);");
    for (const std::string& array : used_.arrays) {
      if (array.starts_with("work_")) emitter_.line("SPOOL_OPAQUE(" + array + ");");
    }
    return emitter_.take();
  }

  std::string undo(const std::string& condition) {
    for (const Undo& undo : graph_.undo) emitter_.copy(undo.state, undo.saved);
    return emitter_.take(condition);
  }

  /// Clearing the work arrays makes a failed call leave every byte of the state as it was.
  std::string ending(const std::string& status) {
    for (size_t i = 0; i < work_dtypes.size(); ++i) {
      if (work_.sizes[i] == 0) continue;
      // Given the array itself, GCC warns if the bytes happen to equal its length.
      emitter_.line(fmt::format("memset(&state->{}[0], 0, {} * sizeof({}));", typed("work", work_dtypes[i]),
                                work_.sizes[i], type_of(work_dtypes[i])));
    }
    emitter_.line("return " + status + ";");
    return emitter_.take();
  }

  /// Takes the names that are the function's own out of those used.
  std::string declarations() {
    std::string text = "  (void)state;\n";
    for (const std::string& name : function_.input_names) {
      if (used_.arrays.erase(name) == 0) text += fmt::format("  (void){};\n", name);
    }
    for (const DType dtype : {DType::f64, DType::i64, DType::f32, DType::i32, DType::i8, DType::u8}) {
      const std::string name = typed("work", dtype);
      if (used_.arrays.erase(name) == 0) continue;
      const std::string array =
          size_of(dtype) > 1 ? "state->" + name : fmt::format("({}*)state->work_f32", type_of(dtype));
      text += fmt::format("  {}* {} = {};\n", type_of(dtype), name, array);
    }
    return text;
  }

  std::string macros_;
  const Function& function_;
  const Graph& graph_;
  const Work& work_;
  Used& used_;
  Emitter emitter_;
};

}  // namespace

std::string signature_of(const std::string& model_name, const Function& function) {
  const Graph& graph = function.graph;
  const Uses uses(graph);
  std::vector<std::string> parameters{model_name + "_state* state"};
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const char* qualifier = uses.writers(graph.inputs[i].buffer).empty() ? "const " : "";
    parameters.push_back(
        fmt::format("{}{}* {}", qualifier, type_of(graph.inputs[i].type.dtype), function.input_names[i]));
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    parameters.push_back(
        fmt::format("{}* {}", type_of(graph.outputs[i].type.dtype), function.output_names[i]));
  }
  return fmt::format("int {}_{}({})", model_name, function.name, listed(parameters));
}

std::string definition_of(const std::string& model_name, const Function& function, const Work& work,
                          const Tensors& tensors, Used& used) {
  require_kernels(function);
  used.most_parameters = std::max<int64_t>(
      used.most_parameters, std::ssize(function.input_names) + std::ssize(function.output_names));
  const std::string body = FunctionWriter(model_name, function, work, tensors, used).body();
  return std::exchange(used.new_layers, {}) + wrapped(signature_of(model_name, function) + " {") + body +
         "}\n";
}

}  // namespace spool::detail::c
