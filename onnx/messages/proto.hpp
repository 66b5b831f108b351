// What reading and writing share. Protobuf's headers are slow to compile, so they stay in this folder.
#pragma once
#ifndef SPOOL_OWN_MESSAGES
#include <onnx/onnx_pb.h>
#else
#include <onnx/onnx-ml.pb.h>
#endif

#include "onnx/messages/messages.hpp"

namespace spool::detail::onnx {

namespace proto = ::onnx;

struct Messages {
  proto::ModelProto model;
};

/// Protobuf's limit for one message.
constexpr int64_t most_message_bytes = INT32_MAX;

/// The values of a string, or of a list of messages, that the system's schema may be too old to know.
Names newer_field(const google::protobuf::Message& message, int number);
void read_pytorch_notes(const proto::NodeProto& message, Node& node);
void read_pytorch_notes(const proto::GraphProto& message, Graph& graph);

inline bool is_stored_constant(const proto::NodeProto& node) {
  return node.op_type() == "Constant" && node.domain().empty() && node.input_size() == 0 &&
         node.output_size() == 1 && node.attribute_size() == 1 && node.attribute(0).name() == "value" &&
         node.attribute(0).has_t();
}

/// Adds the initializers and the tensors of Constant nodes, also of subgraphs. This order gives their places.
inline void list_stored(proto::GraphProto& graph, std::vector<proto::TensorProto*>& stored) {
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) stored.push_back(&tensor);
  for (proto::NodeProto& node : *graph.mutable_node()) {
    if (is_stored_constant(node)) stored.push_back(node.mutable_attribute(0)->mutable_t());
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) list_stored(*attribute.mutable_g(), stored);
    }
  }
}

/// Checks each tensor against its bytes before it allocates.
class TensorReader {
 public:
  TensorReader(const std::string& path, int64_t max_elements) : path_(path), max_elements_(max_elements) {}

  /// Undefined if Spool has no such dtype. With `takes`, the values leave the message. If they stay,
  /// external ones move into it, so that it can be saved anywhere.
  Tensor read(proto::TensorProto& message, bool takes);

 private:
  struct Extent {
    std::string path;
    int64_t offset;
    int64_t bytes;
  };
  Extent external_extent(const proto::TensorProto& message, const std::string& who, int64_t bytes);

  std::string path_;
  int64_t max_elements_;
  std::map<std::string, int64_t> bytes_read_;
};

}  // namespace spool::detail::onnx
