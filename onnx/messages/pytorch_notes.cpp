// PyTorch's newer exporter says in the metadata where nodes and tensors came from, as Python prints that.
#include <algorithm>

#include "onnx/messages/proto.hpp"

namespace spool::detail::onnx {
namespace {

constexpr int node_metadata_field = 9;
constexpr int graph_metadata_field = 16;
constexpr int value_metadata_field = 4;

std::string note_in(const google::protobuf::Message& message, int field, std::string_view key) {
  for (const std::string& bytes : newer_field(message, field)) {
    proto::StringStringEntryProto note;
    if (note.ParseFromString(bytes) && note.key() == key) return note.value();
  }
  return {};
}

/// What follows each `start`, up to one of the characters in `ends`.
Names texts_between(const std::string& text, std::string_view start, const char* ends) {
  Names found;
  for (size_t at = text.find(start); at != std::string::npos;) {
    at += start.size();
    const size_t end = std::min(text.find_first_of(ends, at), text.size());
    found.push_back(text.substr(at, end - at));
    at = text.find(start, end + 1);
  }
  return found;
}

}  // namespace

void read_pytorch_notes(const proto::NodeProto& message, Node& node) {
  // ['', 'encoder', 'encoder.norm1', 'layer_norm']
  const Names scopes =
      texts_between(note_in(message, node_metadata_field, "pkg.torch.onnx.name_scopes"), "'", "'");
  if (scopes.size() > 1) node.module = scopes[scopes.size() - 2];
  // ... (args = (%x, [16], %p_encoder_norm1_weight), kwargs = {})
  node.parameters =
      texts_between(note_in(message, node_metadata_field, "pkg.torch.onnx.fx_node"), "%p_", ",)] ");
}

void read_pytorch_notes(const proto::GraphProto& message, Graph& graph) {
  // p_norm_weight: PARAMETER target='norm.weight'
  const std::string signature =
      note_in(message, graph_metadata_field, "pkg.torch.export.ExportedProgram.graph_signature");
  if (signature.empty()) return;
  std::map<std::string, bool> is_parameter;
  for (const std::string& name : texts_between(signature, " target='", "'")) is_parameter[name] = false;
  for (const std::string& name : texts_between(signature, "PARAMETER target='", "'"))
    is_parameter[name] = true;
  for (const proto::ValueInfoProto& value : message.value_info()) {
    // ['rotary.inv_freq', 'unsqueeze_1']. A parameter among them proves nothing, as only its shape may count.
    const Names sources =
        texts_between(note_in(value, value_metadata_field, "pkg.onnxscript.optimizer.folded_from"), "'", "'");
    const auto is_trained = [&](const std::string& name) {
      return is_parameter.contains(name) && is_parameter[name];
    };
    if (!sources.empty() && std::ranges::none_of(sources, is_trained))
      is_parameter.emplace(value.name(), false);
  }
  for (Initializer& each : graph.initializers) {
    if (is_parameter.contains(each.name)) each.was_parameter = is_parameter[each.name];
  }
}

}  // namespace spool::detail::onnx
