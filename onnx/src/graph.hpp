// An ONNX model in plain structs, so that only messages/ needs protobuf. Values go by name, as in the file.
#pragma once
#include <spool/core/tensor.hpp>

#include <map>
#include <memory>
#include <optional>
#include <variant>

namespace spool::detail::onnx {

struct Graph;

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;
using Names = std::vector<std::string>;
using Subgraph = std::shared_ptr<Graph>;
/// In a function's body: the attribute of this name of the calling node.
struct Reference {
  std::string name;
};
/// What Spool has no type for, such as "a tensor of STRING". It is an error only where it is needed.
struct Unreadable {
  std::string what;
};
using Attribute =
    std::variant<int64_t, double, std::string, Ints, Reals, Names, Tensor, Subgraph, Reference, Unreadable>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string op;
  Names inputs;  ///< An empty name is an optional input, or output, that is left out.
  Names outputs;
  Attributes attributes = {};
  std::string name = {};
  std::string domain = {};  ///< Empty for ONNX's own.
  int64_t opset = 0;        ///< Of that domain; 0 if the model does not import it.
  // What PyTorch's newer exporter notes of the call that the node comes from.
  std::string module = {};  ///< "encoder.norm1"
  Names parameters = {};    ///< "encoder_norm1_weight"
};

struct Dim {
  int64_t size = -1;      ///< Negative if it is free,
  std::string name = {};  ///< and then perhaps named, such as "batch".
};

/// An input or an output of a graph.
struct Port {
  std::string name;
  std::optional<DType> dtype = {};  ///< Absent unless it is a tensor of one of Spool's dtypes.
  std::optional<std::vector<Dim>> shape = {};
};

enum class Role { constant, parameter, buffer };

/// An initializer, the tensor of a Constant node, or a result that was computed on loading.
struct Initializer {
  std::string name;
  Tensor tensor;
  Role role = Role::constant;
  bool is_node = false;                    ///< The file has it as a Constant node.
  int64_t place = -1;                      ///< Among the tensors that the file stores, if it is one of them.
  std::string unreadable = {};             ///< What it is, if `tensor` is undefined.
  std::optional<bool> was_parameter = {};  ///< In PyTorch, if the file says.
};

struct Graph {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
};

struct Function {
  Graph body;
  Attributes defaults;
};

/// Of the files that export_onnx writes.
inline constexpr const char* own_producer = "Spool";

struct Model {
  Graph graph;
  std::map<std::pair<std::string, std::string>, Function> functions;  ///< By domain and op.
  std::string producer;
};

/// ONNX's number for a dtype, as in Cast's attribute `to`, and back.
int64_t type_code(DType dtype);
std::optional<DType> dtype_for(int64_t code);
/// "UINT16"
std::string type_name(int64_t code);

}  // namespace spool::detail::onnx
