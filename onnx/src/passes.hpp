// What loading does to the graph. The file's own messages are never changed, so saving gives them back.
#pragma once
#include <spool/onnx.hpp>

#include <functional>

#include "onnx/messages/messages.hpp"

namespace spool::detail::onnx {

/// Calls `visit` with the subgraphs in the node's attributes.
void for_each_subgraph(const Node& node, const std::function<void(Graph&)>& visit);
/// With every node, and before that with those of its subgraphs.
void for_each_node(Graph& graph, const std::function<void(Node&)>& visit);
/// All that the node and its subgraphs read.
Names names_read_by(const Node& node);
/// `node "conv1"`, for messages.
std::string label_of(const Node& node);

/// Inlines functions, gives each value a name of its own, moves all initializers to the top, and sorts the
/// nodes. Refuses cycles, and values that are defined twice or never.
Graph flattened(const Model& model);
/// Drops what the outputs do not need, and the names of optional outputs that nothing reads.
void prune(Graph& graph);
/// The graph's outputs may then go by other names.
void remove_identities(Graph& graph);
/// Makes a QuantizeLinear and its DequantizeLinear one node, which passes the gradient.
void join_quantizers(Graph& graph);
/// Turns the results of nodes with constant inputs into initializers, while the memory for that is modest.
void fold_constants(Graph& graph, int64_t max_elements);
/// Makes a SequenceAt of a SplitToSequence one node.
void bypass_sequences(Graph& graph);
/// Puts one node for each layer norm, GELU, attention and the like that is spelled in small operators.
void recognise(Graph& graph);

struct Copy {
  Untied untied;
  int64_t source_place;
};
/// Exporters store equal tensors once. This gives a copy to each use that training would set apart.
/// The copies join the stored tensors, at their end.
std::vector<Copy> untie(ModelFile& file);
/// Tells weights and running statistics from constants, by how they are used and what they hold.
/// In a file of our own, no initializer is a constant.
void assign_roles(Graph& graph, const io::OnnxOptions& options, bool is_own_file);
/// Which of `names` the patterns match; see io::OnnxOptions. Refuses a pattern that matches no `what`.
std::vector<bool> matched_by(const Names& patterns, const Names& names, const char* what);

}  // namespace spool::detail::onnx
