#include <spool/core/settings.hpp>

#include "core/internal/paths.hpp"
#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"
#include "onnx/messages/proto.hpp"

namespace spool::detail::onnx {
namespace {

/// A message that lacks only its values, and those.
struct Pending {
  proto::TensorProto* message;
  Tensor values;
};

/// Calls `take` with the row-major bytes, in the message's dtype.
template <class Take>
void with_bytes(const Pending& pending, const Take& take) {
  const NoGrad no_grad;
  const DType dtype = dtype_for(pending.message->data_type()).value_or(DType::f32);
  const Tensor host = pending.values.to(Device::cpu).to(dtype).contiguous();
  take(std::string_view(reinterpret_cast<const char*>(values_of("save_onnx", host)),
                        static_cast<size_t>(host.numel() * size_of(dtype))));
}

void describe(const std::string& name, const Tensor& tensor, proto::TensorProto& message) {
  if (!name.empty()) message.set_name(name);
  message.set_data_type(static_cast<int32_t>(type_code(tensor.dtype())));
  for (const int64_t size : tensor.shape()) message.add_dims(size);
}

std::string serialized(const std::string& path, const proto::ModelProto& model) {
  if (model.ByteSizeLong() > size_t{most_message_bytes}) fail(path, "the graph is larger than ONNX's 2 GiB");
  return model.SerializeAsString();
}

void write_with_data(const std::string& path, const proto::ModelProto& model, const std::string& data_path,
                     const std::vector<Pending>& external) {
  AtomicFile data(data_path);
  size_t end = 0;
  for (const Pending& pending : external) {
    with_bytes(pending, [&](std::string_view bytes) {
      // Readers map large tensors into memory.
      const size_t alignment = bytes.size() >= 1 << 20 ? 1 << 16 : 64;
      const size_t offset = (end + alignment - 1) / alignment * alignment;
      data.write(std::string(offset - end, '\0'));
      data.write(bytes);
      end = offset + bytes.size();
      pending.message->clear_external_data();
      for (const auto& [key, value] : {std::pair("location", name_of(system_path(data_path).filename())),
                                       {"offset", std::to_string(offset)},
                                       {"length", std::to_string(bytes.size())}}) {
        proto::StringStringEntryProto& entry = *pending.message->add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      }
    });
  }
  AtomicFile file(path);
  file.write(serialized(path, model));
  data.sync();
  file.sync();
  data.commit();
  file.commit();
}

void write_messages(const std::string& path, const proto::ModelProto& model,
                    const std::vector<Pending>& tensors) {
  std::vector<Pending> external;
  for (const Pending& pending : tensors) {
    if (pending.message->data_location() == proto::TensorProto::EXTERNAL) {
      external.push_back(pending);
    } else {
      with_bytes(pending, [&](std::string_view bytes) { pending.message->set_raw_data(std::string(bytes)); });
    }
  }
  if (external.empty()) return write_file(path, serialized(path, model));
  // Two files cannot be replaced at once. So the model first moves to data under another name, and whenever
  // this is cut short, the file at `path` has the data that belongs to it.
  std::error_code ignored;
  std::string interim = path + ".data";
  while (std::filesystem::exists(system_path(interim), ignored)) interim += "~";
  write_with_data(path, model, interim, external);
  if (interim == path + ".data") return;
  write_with_data(path, model, path + ".data", external);
  std::filesystem::remove(system_path(interim), ignored);
}

void rewire(proto::GraphProto& graph, const Untied& untied) {
  auto& nodes = *graph.mutable_node();
  for (auto node = nodes.begin(); node != nodes.end(); ++node) {
    if (node->output_size() == 0) continue;
    if (node->output(0) == untied.name) {
      nodes.erase(node);
      return;
    }
    for (const auto& [output, input] : untied.readers) {
      if (node->output(0) == output) node->set_input(static_cast<int>(input), untied.name);
    }
  }
}

class ModelWriter {
 public:
  explicit ModelWriter(int64_t opset) : opsets{{"", opset}} {}

  void fill(const Graph& graph, proto::GraphProto& message) {
    message.set_name("graph");
    for (const Port& port : graph.inputs) fill(port, *message.add_input());
    for (const Port& port : graph.outputs) fill(port, *message.add_output());
    for (const Initializer& each : graph.initializers)
      fill(each.name, each.tensor, *message.add_initializer());
    for (const Node& node : graph.nodes) fill(node, *message.add_node());
  }

  void fill(const Node& node, proto::NodeProto& message) {
    message.set_op_type(node.op);
    if (!node.name.empty()) message.set_name(node.name);
    if (!node.domain.empty()) message.set_domain(node.domain);
    opsets.try_emplace(node.domain, std::max<int64_t>(node.opset, 1));
    for (const std::string& name : node.inputs) message.add_input(name);
    for (const std::string& name : node.outputs) message.add_output(name);
    for (const auto& [name, value] : node.attributes) fill(name, value, *message.add_attribute());
  }

  std::map<std::string, int64_t> opsets;
  std::vector<Pending> tensors;

 private:
  void fill(const std::string& name, const Tensor& tensor, proto::TensorProto& message) {
    describe(name, tensor, message);
    tensors.push_back({&message, tensor});
  }

  static void fill(const Port& port, proto::ValueInfoProto& message) {
    message.set_name(port.name);
    if (!port.dtype) return;
    proto::TypeProto::Tensor& type = *message.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int32_t>(type_code(*port.dtype)));
    if (!port.shape) return;
    proto::TensorShapeProto& shape = *type.mutable_shape();
    for (const Dim& dim : *port.shape) {
      auto& added = *shape.add_dim();
      if (dim.size >= 0) added.set_dim_value(dim.size);
      if (dim.size < 0 && !dim.name.empty()) added.set_dim_param(dim.name);
    }
  }

  void fill(const std::string& name, const Attribute& value, proto::AttributeProto& message) {
    using Type = proto::AttributeProto;
    // In the order of Attribute's alternatives.
    constexpr Type::AttributeType types[] = {Type::INT,    Type::FLOAT,   Type::STRING, Type::INTS,
                                             Type::FLOATS, Type::STRINGS, Type::TENSOR, Type::GRAPH};
    message.set_name(name);
    if (value.index() < std::size(types)) message.set_type(types[value.index()]);
    if (const auto* integer = std::get_if<int64_t>(&value)) message.set_i(*integer);
    if (const auto* real = std::get_if<double>(&value)) message.set_f(static_cast<float>(*real));
    if (const auto* text = std::get_if<std::string>(&value)) message.set_s(*text);
    if (const auto* ints = std::get_if<Ints>(&value)) message.mutable_ints()->Add(ints->begin(), ints->end());
    if (const auto* reals = std::get_if<Reals>(&value)) {
      for (const double real : *reals) message.add_floats(static_cast<float>(real));
    }
    if (const auto* texts = std::get_if<Names>(&value)) {
      for (const std::string& text : *texts) message.add_strings(text);
    }
    if (const auto* tensor = std::get_if<Tensor>(&value)) fill({}, *tensor, *message.mutable_t());
    if (const auto* graph = std::get_if<Subgraph>(&value)) fill(**graph, *message.mutable_g());
    if (const auto* reference = std::get_if<Reference>(&value)) message.set_ref_attr_name(reference->name);
  }
};

}  // namespace

void rewrite_model(const std::string& path, const Messages& messages, const std::vector<Tensor>& stored,
                   const std::vector<Untied>& untied) {
  proto::ModelProto model = messages.model;
  proto::GraphProto& graph = *model.mutable_graph();
  std::vector<proto::TensorProto*> places;
  list_stored(graph, places);
  std::vector<Pending> tensors;
  for (size_t place = 0; place < places.size(); ++place) {
    if (stored[place].defined()) tensors.push_back({places[place], stored[place]});
  }
  for (const Untied& each : untied) {
    rewire(graph, each);
    tensors.push_back({graph.add_initializer(), each.tensor});
    describe(each.name, each.tensor, *tensors.back().message);
    // Before this version, every initializer had to be an input too.
    model.set_ir_version(std::max<int64_t>(model.ir_version(), 4));
  }
  write_messages(path, model, tensors);
}

void write_model(const std::string& path, const Model& model, int64_t opset) {
  proto::ModelProto message;
  message.set_producer_name(model.producer);
  // The oldest version of the format that has this opset.
  message.set_ir_version(opset < 19   ? 8
                         : opset < 21 ? 9
                         : opset < 23 ? 10
                                      : std::min<int64_t>(opset - 12, 13));
  ModelWriter writer(opset);
  writer.fill(model.graph, *message.mutable_graph());
  for (const auto& [key, function] : model.functions) {
    proto::FunctionProto& added = *message.add_functions();
    added.set_domain(key.first);
    added.set_name(key.second);
    for (const Port& port : function.body.inputs) added.add_input(port.name);
    for (const Port& port : function.body.outputs) added.add_output(port.name);
    for (const Node& node : function.body.nodes) writer.fill(node, *added.add_node());
  }
  for (const auto& [domain, version] : writer.opsets) {
    proto::OperatorSetIdProto& added = *message.add_opset_import();
    added.set_domain(domain);
    added.set_version(version);
  }
  const auto bytes_of = [](const Tensor& tensor) { return tensor.numel() * size_of(tensor.dtype()); };
  auto bytes = static_cast<int64_t>(message.ByteSizeLong());
  for (const Pending& pending : writer.tensors) bytes += bytes_of(pending.values) + 16;
  for (const Pending& pending : writer.tensors) {
    if (bytes > most_message_bytes && bytes_of(pending.values) >= 1024)
      pending.message->set_data_location(proto::TensorProto::EXTERNAL);
  }
  write_messages(path, message, writer.tensors);
}

}  // namespace spool::detail::onnx
