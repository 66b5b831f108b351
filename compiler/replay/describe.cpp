// A plan as a table, and as a drawing.
#include <ostream>

#include "compiler/internal/step.hpp"
#include "core/internal/dot.hpp"

namespace spool {

using namespace detail;

std::string to_string(const StepReport& report) {
  double microseconds = 0;
  size_t name_width = 0;
  for (const KernelReport& kernel : report.kernels) {
    microseconds += kernel.microseconds;
    name_width = std::max(name_width, kernel.name.size());
  }
  std::string text = fmt::format(
      "{} kernels, {} multiply-adds, arena {} bytes (peak live {}, all plans {}), recordings {}, skipped "
      "steps {}\n",
      report.kernels.size(), report.multiply_adds, report.arena_bytes, report.peak_live_bytes,
      report.total_arena_bytes, report.recordings, report.skipped_steps);
  for (const KernelReport& kernel : report.kernels) {
    if (microseconds > 0)
      text +=
          fmt::format("{:10.2f} us {:4.0f}%", kernel.microseconds, 100 * kernel.microseconds / microseconds);
    text += fmt::format("  {:{}}  {}\n", kernel.name, name_width, kernel.shapes);
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const StepReport& report) { return out << to_string(report); }

std::string to_dot(const CompiledStep& step) {
  const Graph& graph = Step::of(step).last_plan("to_dot").program().graph();
  DotWriter dot;
  std::vector<std::string> last_writer(graph.buffers.size());
  const auto source_of = [&](const Value& value) {
    std::string& source = last_writer[value.buffer];
    if (source.empty()) {
      source = fmt::format("b{}", value.buffer);
      const bool given = graph.buffers[value.buffer].kind == Buffer::Kind::argument;
      dot.node(source,
               fmt::format("{}\n{} {}", given ? "input" : "state", value.type.dtype, value.type.shape),
               "ellipse");
    }
    return source;
  };
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const Instruction& instruction = graph.code[place];
    const std::string id = fmt::format("k{}", place);
    std::string label = fmt::format("{}: {}", place, instruction.op->name);
    for (const Value& input : instruction.inputs) {
      if (input.present()) dot.edge(source_of(input), id);
    }
    for (const Value& result : instruction.results) {
      if (!result.present()) continue;
      label += "\n" + to_string(result.type.shape);
      last_writer[result.buffer] = id;
    }
    dot.node(id, label, "box");
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    dot.node(fmt::format("o{}", i), fmt::format("output {}", i), "ellipse");
    dot.edge(source_of(graph.outputs[i]), fmt::format("o{}", i));
  }
  return dot.text();
}

}  // namespace spool
