// A file does not say which of its tensors were trained. docs/reference/onnx_operators.md gives the rules
// that are written here.
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "io/internal/file.hpp"
#include "onnx/operators/operator.hpp"
#include "onnx/src/passes.hpp"

namespace spool::detail::onnx {
namespace {

/// What an input of an operator is for.
enum class Purpose : char {
  setting = '-',  ///< Takes no gradient.
  passed = '>',   ///< Comes out again, rearranged.
  operand = 'x',  ///< Anything, so the values must tell.
  weight = 'w',
  bias = 'b',
  scale = 'g',  ///< Of a normalization.
  state = 's',  ///< A weight unless it is all zeros.
  statistic = 'm',
};

/// The last letter holds for all further inputs.
Purpose purpose_of(const Node& node, size_t input) {
  static constexpr std::pair<std::string_view, std::string_view> letters_by_ops[] = {
      {" Cast CastLike Expand Flatten Reshape Slice Split Squeeze Tile Transpose Unsqueeze ", ">-"},
      {" Concat ", ">"},
      {" Add Div Einsum Max Mean Min Mul Sub Sum ", "x"},
      {" Conv ConvTranspose ", "xwb"},
      {" Gemm MatMul ", "swb"},
      {" PRelu ", "xw"},
      {" BatchNormalization GroupNormalization InstanceNormalization LayerNormalization RMSNormalization ",
       "xgbm"},
      {" GRU LSTM RNN ", "xwwb-ssw"},
      {" Attention ", "xxxxss-"},
      {" Scatter ScatterElements ScatterND ", "s-x"},
      {" Where ", "-x"},
      {" ArgMax ArgMin Bernoulli DynamicQuantizeLinear Equal EyeLike Greater GreaterOrEqual IsInf IsNaN Less "
       "LessOrEqual Multinomial NonZero OneHot RandomNormalLike RandomUniformLike Range Shape Size ",
       "-"}};
  std::string_view letters = "x-";
  for (const auto& [ops, own] : letters_by_ops) {
    if (ops.find(" " + node.op + " ") != std::string_view::npos) letters = own;
  }
  if (node.op == "Cast" && !is_floating(Setup(node).dtype("to").value_or(DType::i64))) letters = "-";
  return static_cast<Purpose>(letters[std::min(input, letters.size() - 1)]);
}

bool fits(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (size_t rest = star; rest <= name.size(); ++rest) {
    if (fits(pattern.substr(star + 1), name.substr(rest))) return true;
  }
  return false;
}

bool fits_any(std::initializer_list<std::string_view> patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) { return fits(pattern, name); });
}

/// Stops soon, for most weights.
template <class Test>
bool all_values(const Tensor& tensor, const Test& test) {
  const Tensor flat = reshape(tensor, {tensor.numel()});
  constexpr int64_t piece = 4096;
  for (int64_t first = 0; first < flat.numel(); first += piece) {
    if (!std::ranges::all_of(slice(flat, 0, first, first + piece).to_vector<double>(), test)) return false;
  }
  return true;
}

bool is_all(const Tensor& tensor, double number) {
  return all_values(tensor, [&](double value) { return value == number; });
}

class RoleFinder {
 public:
  explicit RoleFinder(Graph& graph) {
    for (const Port& port : graph.inputs) raw_.insert(port.name);
    for_each_node(graph, [&](const Node& node) {
      for (size_t i = 0; i < node.inputs.size(); ++i) uses_[node.inputs[i]].push_back({&node, i});
      for (const std::string& name : node.outputs) producers_[name] = node.op;
      if (fits_any({"Cast", "Div", "Sub", "Transpose"}, node.op) && raw_.contains(node.inputs[0]))
        raw_.insert(node.outputs[0]);
    });
    uses_.erase("");
  }

  Role role_of(const Initializer& tensor) {
    if (tensor.is_node || !is_floating(tensor.tensor.dtype()) || tensor.tensor.numel() == 0)
      return Role::constant;
    const auto is_statistic = [](const Use& use) {
      return purpose_of(*use.node, use.input) == Purpose::statistic;
    };
    if (!uses_[tensor.name].empty() && std::ranges::all_of(uses_[tensor.name], is_statistic))
      return Role::buffer;
    if (tensor.was_parameter && tensor.tensor.dim() > 0)
      return *tensor.was_parameter ? Role::parameter : Role::constant;
    constexpr size_t most_followed = 256;
    Names forms{tensor.name};
    for (size_t i = 0; i < std::min(forms.size(), most_followed); ++i) {
      for (const Use& use : uses_[forms[i]]) {
        if (trains(tensor.name, tensor.tensor, use)) return Role::parameter;
        if (purpose_of(*use.node, use.input) == Purpose::passed && forms.size() < most_followed)
          forms.insert(forms.end(), use.node->outputs.begin(), use.node->outputs.end());
      }
    }
    return Role::constant;
  }

 private:
  struct Use {
    const Node* node;
    size_t input;
  };

  bool trains(const std::string& name, const Tensor& values, const Use& use) {
    const Node& node = *use.node;
    if (values.dim() == 0) return node.op == "PRelu" && use.input == 1;
    const bool is_named_weight = fits_any({"*weight", "*bias"}, name);
    const bool is_made_up = fits("val_*", name);
    // An exporter fills in what a layer lacks. GroupNorm is an InstanceNormalization of reshaped groups.
    const bool may_be_filler = is_made_up || (!is_named_weight && node.op == "InstanceNormalization" &&
                                              producers_[node.inputs[0]] == "Reshape");
    switch (purpose_of(node, use.input)) {
      case Purpose::weight: return true;
      case Purpose::bias: return !(may_be_filler && is_all(values, 0));
      case Purpose::scale: return !(may_be_filler && is_all(values, 1));
      case Purpose::state: return is_named_weight || !is_all(values, 0);
      case Purpose::operand: break;
      default: return false;
    }
    const std::string& other = node.inputs[std::min<size_t>(use.input == 0 ? 1 : 0, node.inputs.size() - 1)];
    if (node.op == "Add" && fits_any({"Conv", "ConvTranspose", "Gemm", "MatMul"}, producers_[other]) &&
        !is_hiding(values))
      return true;
    if (values.numel() == 1) return is_named_weight;
    const bool is_uniform = is_all(values, 0) || is_all(values, 1);
    if (is_uniform && fits_any({"zeros*", "ones*", "full*", "new_zeros*", "new_ones*", "new_full*"}, name))
      return is_named_weight;
    const bool is_mask =
        is_hiding(values) || (!is_uniform && all_values(values, [](double v) { return v == 0 || v == 1; }));
    const bool scales_input = fits_any({"Div", "Sub"}, node.op) && use.input == 1 && raw_.contains(other);
    return !is_mask && !scales_input &&
           !fits_any(
               {"*running_mean", "*running_var", "*moving_mean*", "*moving_var*", "pe", "*.pe", "*inv_freq"},
               name);
  }

  /// A mask that is added to scores.
  static bool is_hiding(const Tensor& values) {
    return all_values(values, [](double value) { return value == 0 || value <= -100; }) && !is_all(values, 0);
  }

  std::unordered_map<std::string, std::vector<Use>> uses_;
  std::unordered_map<std::string, std::string> producers_;  ///< Their operators.
  std::set<std::string> raw_;                               ///< The inputs, and their standardized forms.
};

}  // namespace

std::vector<bool> matched_by(const Names& patterns, const Names& names, const char* what) {
  std::vector<bool> matched(names.size());
  for (const std::string& pattern : patterns) {
    bool any = false;
    for (size_t i = 0; i < names.size(); ++i) {
      if (fits(pattern, names[i]) || fits(pattern + ".*", names[i])) matched[i] = any = true;
    }
    if (any) continue;
    std::string some;
    for (size_t i = 0; i < std::min<size_t>(names.size(), 4); ++i)
      some += (i == 0 ? "; the first are " : ", ") + excerpt(names[i]);
    refuse("{} matches no {}{}", excerpt(pattern), what, some);
  }
  return matched;
}

void assign_roles(Graph& graph, const io::OnnxOptions& options, bool is_own_file) {
  RoleFinder finder(graph);
  std::vector<Initializer*> floating;
  Names names;
  for (Initializer& each : graph.initializers) {
    // What lies in a function has no place, and could not be saved.
    if (!is_floating(each.tensor.dtype()) || each.place < 0) continue;
    floating.push_back(&each);
    names.push_back(each.name);
  }
  const char* what = "floating tensor that the model uses";
  const std::vector<bool> trained = matched_by(options.parameters, names, what);
  const std::vector<bool> fixed = matched_by(options.constants, names, what);
  for (size_t i = 0; i < names.size(); ++i) {
    if (trained[i] && fixed[i])
      refuse("{} is named both as a parameter and as a constant", excerpt(names[i]));
    floating[i]->role = trained[i] ? Role::parameter
                        : fixed[i] ? Role::constant
                                   : finder.role_of(*floating[i]);
    if (is_own_file && !fixed[i] && !floating[i]->is_node && floating[i]->role == Role::constant)
      floating[i]->role = Role::parameter;
  }
}

}  // namespace spool::detail::onnx
