#include <google/protobuf/unknown_field_set.h>

#include <unordered_map>

#include "io/internal/file.hpp"
#include "onnx/messages/proto.hpp"

namespace spool::detail::onnx {
namespace {

using Opsets = std::map<std::string, int64_t>;

// Fields that came after ONNX 1.12.
constexpr int node_overload_field = 8;
constexpr int function_defaults_field = 11;
constexpr int function_overload_field = 13;

std::string with_overload(const std::string& op, const Names& overload) {
  return overload.empty() || overload.back().empty() ? op : op + ":" + overload.back();
}

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <class Message>
Opsets with_opsets_of(const Message& message, Opsets opsets) {
  for (const proto::OperatorSetIdProto& opset : message.opset_import())
    opsets[plain_domain(opset.domain())] = opset.version();
  return opsets;
}

Port port_from(const proto::ValueInfoProto& info) {
  const proto::TypeProto::Tensor& type = info.type().tensor_type();
  Port port{info.name(), dtype_for(type.elem_type())};
  if (!type.has_shape()) return port;
  std::vector<Dim>& shape = port.shape.emplace();
  for (const auto& dim : type.shape().dim())
    shape.push_back({dim.has_dim_value() ? dim.dim_value() : -1, dim.dim_param()});
  return port;
}

class ModelReader {
 public:
  ModelReader(const std::string& path, int64_t max_elements) : path_(path), tensors_(path, max_elements) {}

  ModelFile read(const std::shared_ptr<Messages>& messages) {
    proto::ModelProto& message = messages->model;
    std::vector<proto::TensorProto*> stored;
    list_stored(*message.mutable_graph(), stored);
    for (proto::TensorProto* tensor : stored) places_.emplace(tensor, std::ssize(places_));
    stored_.resize(stored.size());

    const Opsets opsets = opsets_ = with_opsets_of(message, {});
    Model model{graph_from(*message.mutable_graph()), {}, message.producer_name()};
    for (proto::FunctionProto& function : *message.mutable_functions()) {
      opsets_ = with_opsets_of(function, opsets);
      const std::string op = with_overload(function.name(), newer_field(function, function_overload_field));
      if (!model.functions.try_emplace({plain_domain(function.domain()), op}, function_from(function)).second)
        fail(path_, "defines the function {} twice", excerpt(op));
    }
    return {std::move(model), messages, std::move(stored_)};
  }

 private:
  Initializer initializer_from(const std::string& name, proto::TensorProto& message) {
    const auto place = places_.find(&message);
    Initializer initializer{name, tensors_.read(message, place != places_.end())};
    if (!initializer.tensor.defined())
      initializer.unreadable = "a tensor of " + type_name(message.data_type());
    if (place == places_.end()) return initializer;
    initializer.place = place->second;
    stored_[static_cast<size_t>(place->second)] = initializer.tensor;
    return initializer;
  }

  Attribute attribute_from(proto::AttributeProto& message) {
    using Type = proto::AttributeProto;
    if (!message.ref_attr_name().empty()) return Reference{message.ref_attr_name()};
    switch (message.type()) {
      case Type::INT: return message.i();
      case Type::FLOAT: return static_cast<double>(message.f());
      case Type::STRING: return message.s();
      case Type::INTS: return Ints(message.ints().begin(), message.ints().end());
      case Type::FLOATS: return Reals(message.floats().begin(), message.floats().end());
      case Type::STRINGS: return Names(message.strings().begin(), message.strings().end());
      case Type::GRAPH:
        if (!message.has_g()) break;
        return std::make_shared<Graph>(graph_from(*message.mutable_g()));
      case Type::TENSOR: {
        const Initializer value = initializer_from({}, *message.mutable_t());
        return value.tensor.defined() ? Attribute(value.tensor) : Unreadable{value.unreadable};
      }
      default: break;
    }
    return Unreadable{"of type " + Type::AttributeType_Name(message.type())};
  }

  void add_node(proto::NodeProto& message, Graph& graph) {
    if (is_stored_constant(message)) {
      graph.initializers.push_back(
          initializer_from(message.output(0), *message.mutable_attribute(0)->mutable_t()));
      graph.initializers.back().is_node = true;
      return;
    }
    Node node{.op = with_overload(message.op_type(), newer_field(message, node_overload_field)),
              .inputs = {message.input().begin(), message.input().end()},
              .outputs = {message.output().begin(), message.output().end()},
              .name = message.name(),
              .domain = plain_domain(message.domain())};
    if (const auto opset = opsets_.find(node.domain); opset != opsets_.end()) node.opset = opset->second;
    for (proto::AttributeProto& attribute : *message.mutable_attribute()) {
      if (!node.attributes.emplace(attribute.name(), attribute_from(attribute)).second)
        fail(path_, "node {} has the attribute {} twice", excerpt(node.name), excerpt(attribute.name()));
    }
    read_pytorch_notes(message, node);
    graph.nodes.push_back(std::move(node));
  }

  Graph graph_from(proto::GraphProto& message) {
    Graph graph;
    for (const proto::ValueInfoProto& input : message.input()) graph.inputs.push_back(port_from(input));
    for (const proto::ValueInfoProto& output : message.output()) graph.outputs.push_back(port_from(output));
    for (proto::TensorProto& tensor : *message.mutable_initializer())
      graph.initializers.push_back(initializer_from(tensor.name(), tensor));
    for (const proto::SparseTensorProto& tensor : message.sparse_initializer())
      graph.initializers.push_back({.name = tensor.values().name(), .unreadable = "a sparse tensor"});
    for (proto::NodeProto& node : *message.mutable_node()) add_node(node, graph);
    read_pytorch_notes(message, graph);
    return graph;
  }

  Function function_from(proto::FunctionProto& message) {
    Function function;
    for (const std::string& name : message.input()) function.body.inputs.push_back({name});
    for (const std::string& name : message.output()) function.body.outputs.push_back({name});
    for (proto::NodeProto& node : *message.mutable_node()) add_node(node, function.body);
    for (const std::string& bytes : newer_field(message, function_defaults_field)) {
      proto::AttributeProto attribute;
      if (!attribute.ParseFromString(bytes))
        fail(path_, "the function {} is corrupt", excerpt(message.name()));
      function.defaults.emplace(attribute.name(), attribute_from(attribute));
    }
    return function;
  }

  std::string path_;
  TensorReader tensors_;
  Opsets opsets_;
  std::unordered_map<const proto::TensorProto*, int64_t> places_;
  std::vector<Tensor> stored_;
};

std::shared_ptr<Messages> parsed(const std::string& path) {
  const InputFile file(path);
  if (file.size() > most_message_bytes)
    fail(path, "has {} bytes, but an ONNX file has under 2 GiB, with the rest as external data", file.size());
  const std::string bytes = file.read(0, file.size());
  auto messages = std::make_shared<Messages>();
  if (!messages->model.ParseFromString(bytes) || !messages->model.has_graph() ||
      messages->model.opset_import_size() == 0) {
    const bool is_pointer = bytes.starts_with("version https://git-lfs");
    fail(path, "is no ONNX model, or is cut off or corrupt{}",
         is_pointer ? ". It is a Git LFS pointer: fetch the file itself" : packing_hint(bytes));
  }
  return messages;
}

}  // namespace

Names newer_field(const google::protobuf::Message& message, int number) {
  Names values;
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (const auto* known = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (known->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, known); ++i)
        values.push_back(reflection.GetRepeatedMessage(message, known, i).SerializeAsString());
    } else if (reflection.HasField(message, known)) {
      values.push_back(reflection.GetString(message, known));
    }
    return values;
  }
  const auto& fields = reflection.GetUnknownFields(message);
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.emplace_back(field.length_delimited());
  }
  return values;
}

ModelFile read_model(const std::string& path, int64_t max_elements) {
  return ModelReader(path, max_elements).read(parsed(path));
}

}  // namespace spool::detail::onnx
