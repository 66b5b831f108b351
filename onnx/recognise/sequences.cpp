// Spool has no sequences. But PyTorch's exporter makes one only to take its pieces out again, as for
// unbind().
#include <unordered_map>

#include "onnx/operators/operator.hpp"
#include "onnx/src/passes.hpp"

namespace spool::detail::onnx {

void bypass_sequences(Graph& graph) {
  std::unordered_map<std::string, const Node*> splits;
  for_each_node(graph, [&](Node& node) {
    if (full_name(node) == "SplitToSequence" && !node.inputs.empty() && node.outputs.size() == 1)
      splits[node.outputs[0]] = &node;
    if (full_name(node) != "SequenceAt" || node.inputs.size() != 2 || !splits.contains(node.inputs[0]))
      return;
    const Node& split = *splits[node.inputs[0]];
    Names inputs = split.inputs;
    inputs.insert(inputs.begin() + 1, node.inputs[1]);
    node = {"Piece", inputs, node.outputs, split.attributes, node.name, "spool", 1};
  });
}

}  // namespace spool::detail::onnx
