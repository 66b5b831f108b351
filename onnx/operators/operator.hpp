// What an operator is written against. Its function reads the node's attributes once, and returns what
// computes the outputs. An attribute or an input that it has not looked at is a refusal.
#pragma once
#include <functional>
#include <set>
#include <span>

#include "core/internal/fail.hpp"
#include "onnx/src/placement.hpp"

namespace spool::detail::onnx {

/// Throws just the rule. Whoever called the operator adds the node.
template <class... Values>
[[noreturn]] void refuse(fmt::format_string<const Values&...> rule, const Values&... values) {
  throw Error(fmt::vformat(text_of(rule), fmt::make_format_args(values...)));
}

/// A node, when the model is loaded.
class Setup {
 public:
  explicit Setup(const Node& node) : node_(node) {}

  int64_t opset() const { return node_.opset; }
  bool has_input(size_t i) const { return i < node_.inputs.size() && !node_.inputs[i].empty(); }
  size_t output_count() const { return node_.outputs.size(); }
  /// Whether anything reads this output.
  bool wants(size_t i) const { return i < node_.outputs.size() && !node_.outputs[i].empty(); }

  bool has(std::string_view name) const { return node_.attributes.contains(name); }
  /// Refuses an attribute that is absent or of another type.
  template <class T>
  const T& get(const char* name) {
    const T* value = std::get_if<T>(&read(name));
    if (value == nullptr) refuse("its attribute {} has the wrong type", name);
    return *value;
  }
  int64_t integer(const char* name, int64_t absent) { return has(name) ? get<int64_t>(name) : absent; }
  bool flag(const char* name, bool absent = false) { return integer(name, absent ? 1 : 0) != 0; }
  double real(const char* name, double absent) { return has(name) ? get<double>(name) : absent; }
  Ints ints(const char* name) { return has(name) ? get<Ints>(name) : Ints(); }
  Reals reals(const char* name) { return has(name) ? get<Reals>(name) : Reals(); }
  /// The place of the attribute's text among `texts`, of which the first is the default.
  size_t choice(const char* name, std::initializer_list<std::string_view> texts);
  /// Absent for no attribute, or for 0.
  std::optional<DType> dtype(const char* name);
  /// Refuses the attribute that later opsets replaced by input `i`, if that is there too.
  void require_one_of(const char* name, size_t i) const;

  void require_all_read() const;

 private:
  const Attribute& read(const char* name);

  const Node& node_;
  std::set<std::string_view> read_;
};

/// A node's inputs, in one run.
class Args {
 public:
  Args(const Source* sources, const std::vector<size_t>& slots, const Placement& placement)
      : sources_(sources), slots_(slots), placement_(placement) {}

  bool has(size_t i) const { return i < slots_.size() && sources_[slots_[i]].tensor != nullptr; }
  /// On the model's device. Undefined if it is absent.
  Tensor operator[](size_t i) const;
  std::vector<Tensor> all() const;
  /// For an input that has no effect, given the others.
  void skip(size_t i) const { source(i); }

  /// Whether it follows from shapes and constants. Only then can a compiled step read it with what follows.
  bool is_known(size_t i) const { return has(i) && sources_[slots_[i]].is_known(); }
  bool is_buffer(size_t i) const { return has(i) && sources_[slots_[i]].origin == Origin::buffer; }
  /// The values; `absent` if there is no such input.
  Ints ints(size_t i, const Ints& absent = {}) const;
  Reals reals(size_t i) const;
  /// The one value.
  Number number(size_t i) const;
  int64_t integer(size_t i) const;

  bool is_training() const { return placement_.is_training; }
  Device device() const { return placement_.device; }
  /// What a dtype of the file has become by Module::to().
  DType dtype(DType in_file) const { return placement_.dtype_for(in_file); }
  /// Constants for the model's device.
  Tensor table(const Ints& values) const;
  Tensor table(const Reals& values, DType dtype) const;
  /// Call this before making a tensor whose size comes from values or attributes.
  void require_size(const Ints& shape) const { placement_.require_size(shape); }

  void require_all_read() const;

 private:
  const Source& source(size_t i) const;
  template <class T>
  std::vector<T> values(size_t i) const;

  const Source* sources_;
  const std::vector<size_t>& slots_;
  const Placement& placement_;
  mutable uint64_t read_ = 0;
};

struct Outputs {
  Outputs(Tensor only) { tensors.push_back(std::move(only)); }
  Outputs(std::vector<Tensor> all) : tensors(std::move(all)) {}
  Outputs(std::initializer_list<Tensor> all) : tensors(all) {}
  std::vector<Tensor> tensors;
};
using Compute = std::function<Outputs(const Args&)>;

constexpr size_t any_number = SIZE_MAX;
struct Arity {
  size_t least = 1;
  size_t most = least;
  size_t outputs = 1;
};

enum class Kind {
  pure,    ///< With known inputs it runs on the host, and with constant ones only once.
  shape,   ///< Its result is known, whatever the input.
  random,  ///< Its result never is.
  branch,
};

struct Operator {
  std::string_view name;  ///< Outside ONNX's own domain, "domain.name".
  Compute (*prepare)(Setup&);
  Arity arity = {};
  int64_t since = 1;  ///< Older opsets give the same attributes and inputs another meaning.
  Kind kind = Kind::pure;
};
constexpr int64_t newest_opset = 26;

/// For an operator without attributes.
template <Tensor (*function)(const Args&)>
Compute plain(Setup& /*n*/) {
  return function;
}

using Operators = std::span<const Operator>;
Operators attention_operators();
Operators elementwise_operators();
Operators index_operators();
Operators layer_operators();
Operators ml_operators();
Operators quantize_operators();
Operators recognised_operators();
Operators recurrent_operators();
Operators reduce_operators();
Operators resize_operators();
Operators shape_operators();
Operators source_operators();
Operators window_operators();
const std::map<std::string_view, const Operator*>& all_operators();

struct Prepared {
  Compute compute;
  Kind kind;
};
/// Throws the reason if the node is not supported.
Prepared prepare(const Node& node);
/// "Conv", or "ai.onnx.ml.Scaler"
std::string full_name(const Node& node);

/// `axis` counted from the start. Unlike with Spool's ops, a scalar has none.
int64_t axis_of(int64_t axis, int64_t rank);
/// The same for each, of which none may come twice.
Ints axes_of(Ints axes, int64_t rank);
/// From `first` up to `end`.
Ints counting(int64_t first, int64_t end);
/// The product of the sizes from dim `first` up to `end`.
int64_t size_between(const Shape& shape, int64_t first, int64_t end);
/// A vector as a tensor of this rank, whose other dims have size 1.
Tensor along(const Tensor& vector, int64_t dim, int64_t rank);
void require_rank(const char* what, const Tensor& x, int64_t rank);
void require_shape(const char* what, const Tensor& x, const Shape& shape);

}  // namespace spool::detail::onnx
