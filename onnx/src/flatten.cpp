#include <unordered_map>
#include <unordered_set>

#include "io/internal/file.hpp"
#include "onnx/operators/operator.hpp"
#include "onnx/src/passes.hpp"

namespace spool::detail::onnx {
namespace {

constexpr int deepest_nesting = 64;
constexpr size_t most_inlined_bytes = 128 << 20;

/// What a graph or a function's body sees.
struct Scope {
  const std::string& resolve(const std::string& name) const {
    for (const Scope* scope = this; scope != nullptr && !name.empty(); scope = scope->outer) {
      if (const auto found = scope->names.find(name); found != scope->names.end()) return found->second;
    }
    if (!name.empty()) refuse("the value {} is used, but nothing defines it", excerpt(name));
    return name;
  }

  const Scope* outer = nullptr;
  const Attributes* arguments = nullptr;  ///< Of the function that this lies in.
  int depth = 0;
  std::unordered_map<std::string, std::string> names = {};
};

size_t bytes_in(const Attribute& value) {
  size_t bytes = 128;
  if (const auto* text = std::get_if<std::string>(&value)) bytes += text->size();
  if (const auto* ints = std::get_if<Ints>(&value)) bytes += 8 * ints->size();
  if (const auto* reals = std::get_if<Reals>(&value)) bytes += 8 * reals->size();
  if (const auto* texts = std::get_if<Names>(&value)) {
    for (const std::string& text : *texts) bytes += 32 + text.size();
  }
  return bytes;
}

/// Keeps the file's order wherever that works. No recursion, since a chain may be long.
void sort_nodes(std::vector<Node>& nodes) {
  std::unordered_map<std::string, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) producers.emplace(name, i);
  }
  producers.erase("");
  enum class State { waiting, open, placed };
  std::vector<State> states(nodes.size(), State::waiting);
  std::vector<Node> sorted;
  std::vector<size_t> stack;
  for (size_t i = nodes.size(); i-- > 0;) stack.push_back(i);
  while (!stack.empty()) {
    const size_t i = stack.back();
    if (states[i] != State::waiting) {
      if (std::exchange(states[i], State::placed) == State::open) sorted.push_back(std::move(nodes[i]));
      stack.pop_back();
      continue;
    }
    states[i] = State::open;
    for (const std::string& name : names_read_by(nodes[i])) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::open)
        refuse("the graph has a cycle through the value {}", excerpt(name));
      if (states[producer->second] == State::waiting) stack.push_back(producer->second);
    }
  }
  nodes = std::move(sorted);
}

class Flattener {
 public:
  explicit Flattener(const Model& model) : model_(model) {}

  Graph top() {
    Graph graph = graph_from(model_.graph, {});
    graph.initializers = std::move(initializers_);
    return graph;
  }

 private:
  /// A few lines of functions that call each other can stand for billions of nodes.
  void charge(const Scope& scope, size_t bytes) {
    if (scope.arguments != nullptr && (inlined_bytes_ += bytes) > most_inlined_bytes)
      refuse("its functions expand past the limit of {} MiB", most_inlined_bytes >> 20);
  }

  const std::string& define(Scope& scope, const std::string& name) {
    if (name.empty()) refuse("an input or an initializer has no name");
    charge(scope, 256 + 2 * name.size());
    std::string unique = name;
    while (!taken_.insert(unique).second) unique = fmt::format("{}#{}", name, taken_.size() + ++clashes_);
    const auto [entry, is_new] = scope.names.try_emplace(name, std::move(unique));
    if (!is_new) refuse("the value {} is defined twice", excerpt(name));
    return entry->second;
  }

  Graph graph_from(const Graph& source, Scope scope) {
    Graph graph{.outputs = source.outputs};
    std::unordered_set<std::string_view> initialized;
    for (const Initializer& each : source.initializers)
      initialized.insert(each.is_node ? "" : std::string_view(each.name));
    for (const Port& port : source.inputs) {
      // An initializer that is an input too is a default, which old files have for every weight.
      if (!initialized.contains(port.name))
        graph.inputs.push_back({define(scope, port.name), port.dtype, port.shape});
    }
    add_body(source, scope, graph.nodes);
    for (Port& port : graph.outputs) {
      if (port.name.empty()) refuse("an output has no name");
      port.name = scope.resolve(port.name);
    }
    sort_nodes(graph.nodes);
    return graph;
  }

  void add_body(const Graph& source, Scope& scope, std::vector<Node>& nodes) {
    if (scope.depth > deepest_nesting)
      refuse("a function calls itself, or functions and subgraphs nest past the limit of {}",
             deepest_nesting);
    charge(scope, 256 * (1 + source.inputs.size() + source.outputs.size()));
    for (const Initializer& each : source.initializers)
      initializers_.emplace_back(each).name = define(scope, each.name);
    for (const Node& node : source.nodes) {
      for (const std::string& name : node.outputs) {
        if (!name.empty()) define(scope, name);
      }
    }
    for (const Node& node : source.nodes) add_node(node, scope, nodes);
  }

  void add_node(const Node& source, const Scope& scope, std::vector<Node>& nodes) {
    Node node{source.op, source.inputs, source.outputs, {}, source.name, source.domain, source.opset};
    charge(scope, sizeof(Node) + node.op.size() + node.name.size() + node.domain.size());
    for (Names* names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) charge(scope, 32 + (name = scope.resolve(name)).size());
    }
    for (const auto& [name, written] : source.attributes) {
      const Attribute* value = &written;
      if (const auto* reference = std::get_if<Reference>(value); reference && scope.arguments != nullptr) {
        const auto argument = scope.arguments->find(reference->name);
        if (argument == scope.arguments->end()) continue;
        value = &argument->second;
      }
      charge(scope, name.size() + bytes_in(*value));
      Attribute& added = node.attributes[name] = *value;
      if (const auto* graph = std::get_if<Subgraph>(value)) {
        added =
            value != &written
                ? Attribute(Unreadable{"a graph that was passed to a function"})
                : std::make_shared<Graph>(graph_from(**graph, {&scope, scope.arguments, scope.depth + 1}));
      }
    }
    const auto function = model_.functions.find({node.domain, node.op});
    if (function == model_.functions.end()) return nodes.push_back(std::move(node));
    add_call(node, function->second, scope.depth + 1, nodes);
  }

  void add_call(Node& call, const Function& function, int depth, std::vector<Node>& nodes) {
    const Graph& body = function.body;
    if (call.inputs.size() > body.inputs.size() || call.outputs.size() > body.outputs.size())
      refuse("{} has more inputs or outputs than its function {}", label_of(call), excerpt(call.op));
    Scope scope{nullptr, &call.attributes, depth};
    for (const auto& entry : function.defaults)
      charge(scope, bytes_in(call.attributes.insert(entry).first->second));
    call.inputs.resize(body.inputs.size());
    for (size_t i = 0; i < body.inputs.size(); ++i) scope.names[body.inputs[i].name] = call.inputs[i];
    add_body(body, scope, nodes);
    for (size_t i = 0; i < call.outputs.size(); ++i)
      nodes.push_back(
          {"Identity", {scope.resolve(body.outputs[i].name)}, {call.outputs[i]}, {}, call.name, "", 1});
  }

  const Model& model_;
  std::vector<Initializer> initializers_;
  std::unordered_set<std::string> taken_;
  size_t clashes_ = 0;
  size_t inlined_bytes_ = 0;
};

}  // namespace

Graph flattened(const Model& model) { return Flattener(model).top(); }

}  // namespace spool::detail::onnx
