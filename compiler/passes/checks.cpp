#include "compiler/internal/checks.hpp"

#include <algorithm>
#include <map>

#include "compiler/internal/fused.hpp"
#include "core/internal/dtypes.hpp"
#include "ops/internal/copy.hpp"

namespace spool::detail {

void add_undo(Graph& graph) {
  struct Range {
    int64_t begin;
    int64_t end;
    DType dtype;
  };
  std::map<BufferId, Range> written;
  // The last check itself writes nothing if it fails, but it still runs in a step that is skipped.
  for (size_t place = 0, end = graph.end_of_checks(); place + (graph.may_skip ? 0 : 1) < end; ++place) {
    for (const Value& result : graph.code[place].results) {
      if (!result.present() || graph.buffers[result.buffer].kind == Buffer::Kind::temporary) continue;
      // C wants each array to keep its type. Halves go as bytes, since a copy may take them through f32.
      const DType dtype = is_half(result.type.dtype) ? DType::u8 : result.type.dtype;
      const Range part{result.offset, result.offset + result.type.span_bytes(), dtype};
      Range& whole = written.try_emplace(result.buffer, part).first->second;
      whole = {std::min(whole.begin, part.begin), std::max(whole.end, part.end),
               whole.dtype == dtype ? dtype : DType::u8};
    }
  }
  std::vector<Instruction> saves;
  for (const auto& [buffer, range] : written) {
    const Operand type({(range.end - range.begin) / size_of(range.dtype)}, range.dtype);
    const Value state{buffer, range.begin, type};
    const Value saved{graph.add_temporary(type.span_bytes(), graph.buffers[buffer].device), 0, type};
    saves.push_back({&copy_op, copy_attrs(range.dtype, range.dtype), {state}, {saved}});
    graph.undo.push_back({state, saved});
  }
  graph.code.insert(graph.code.begin(), saves.begin(), saves.end());
}

Checks checks_of(const Graph& graph) {
  Checks checks{std::vector<Checks::Role>(graph.code.size()), graph.end_of_checks()};
  for (size_t place = 0; place < checks.end; ++place) {
    const Op* op = graph.code[place].op;
    if (!op->can_fail) continue;
    const bool skips = op == &check_finite_op || op == &check_product_op;
    checks.roles[place].failure = skips ? Checks::Failure::skips : Checks::Failure::refuses;
    (skips ? checks.can_skip : checks.can_refuse) = true;
  }
  for (size_t place = checks.end; checks.can_skip && place < graph.code.size(); ++place)
    checks.roles[place].left_out_if_skipped = graph.writes_state(graph.code[place]);
  return checks;
}

}  // namespace spool::detail
