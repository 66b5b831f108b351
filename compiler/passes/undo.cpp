#include <algorithm>
#include <map>

#include "compiler/internal/passes.hpp"
#include "ops/internal/copy.hpp"

namespace spool::detail {

void add_undo(Graph& graph) {
  struct Range {
    int64_t begin;
    int64_t end;
  };
  std::map<BufferId, Range> written;
  // The last check itself writes nothing if it fails, but it still runs in a step that is skipped.
  for (size_t place = 0, end = graph.end_of_checks(); place + (graph.may_skip ? 0 : 1) < end; ++place) {
    for (const Value& result : graph.code[place].results) {
      if (!result.present() || graph.buffers[result.buffer].kind == Buffer::Kind::temporary) continue;
      const Range part{result.offset, result.offset + result.type.span_bytes()};
      Range& whole = written.try_emplace(result.buffer, part).first->second;
      whole = {std::min(whole.begin, part.begin), std::max(whole.end, part.end)};
    }
  }
  std::vector<Instruction> saves;
  for (const auto& [buffer, range] : written) {
    const Operand bytes({range.end - range.begin}, DType::u8);
    const Value state{buffer, range.begin, bytes};
    const Value saved{graph.add_temporary(bytes.numel, graph.buffers[buffer].device), 0, bytes};
    saves.push_back({&copy_op, copy_attrs(DType::u8, DType::u8), {state}, {saved}});
    graph.undo.push_back({state, saved});
  }
  graph.code.insert(graph.code.begin(), saves.begin(), saves.end());
}

}  // namespace spool::detail
