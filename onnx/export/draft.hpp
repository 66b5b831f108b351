// The graph that export_onnx is writing, and what an op's writer is given.
#pragma once
#include <functional>

#include "compiler/internal/value_graph.hpp"
#include "onnx/src/graph.hpp"

namespace spool::detail::onnx {

/// The first with Gelu, and what PyTorch writes too.
inline constexpr int64_t export_opset = 20;
inline constexpr const char* export_name = "export_onnx";

/// Each member adds nodes, and gives the name of their result. What depends on a size goes into a constant of
/// its own and never into an attribute, so that the graphs for two batch sizes differ only in constants.
class Draft {
 public:
  std::string add(const std::string& op, Names inputs, Attributes attributes = {});
  Names add_with(size_t results, const std::string& op, Names inputs, Attributes attributes = {});
  /// Stands for the result of something that ONNX lacks, which is an error only if an output needs it.
  std::string add_missing(const std::string& what, Names inputs);
  std::string store(const Tensor& values, std::string name = {}, Role role = Role::constant);

  std::string ints(const Ints& values);
  std::string scalar(Number value, DType dtype = DType::i64);
  std::string filled(const Shape& shape, const Tensor& value);
  /// The first `count` multiples of `step`.
  std::string range(int64_t count, int64_t step = 1);
  std::string reshaped(const std::string& x, const Shape& shape);
  std::string cast(const std::string& x, DType from, DType to);
  std::string swapped(const std::string& x, int64_t rank, int64_t dim, int64_t other);

  /// Drops what the outputs do not need, and refuses what is missing.
  void prune();

  Graph graph;

 private:
  std::string fresh_name(const std::string& stem);
  size_t names_ = 0;
};

/// One operation of the value graph.
struct Usage {
  std::string operator()(const std::string& op, Names inputs, Attributes attributes = {}) const {
    return draft.add(op, std::move(inputs), std::move(attributes));
  }
  /// In the dtype of the first input.
  std::string number(Number value) const { return draft.scalar(value, types[0].dtype); }
  double parameter(size_t i) const { return attrs.as<Parameters>().values[i]; }
  bool has(size_t i) const { return i < in.size() && !in[i].empty(); }

  Draft& draft;
  const Attrs& attrs;
  Names in;  ///< Empty for an absent input.
  std::vector<Operand> types;
  Operand out;  ///< Of the first result.
};

/// The names of an op's results, of which later ones may be left out. None at all means that ONNX's operator
/// does not do for this use, so the op's parts are written if it has any.
struct Written {
  Written() = default;
  Written(std::string only) : names{std::move(only)} {}
  Written(Names all) : names(std::move(all)) {}
  Names names;
};

using Writer = std::function<Written(const Usage&)>;
/// By the op's name.
using Writers = std::map<std::string_view, Writer>;
Writers elementwise_writers();
Writers arrangement_writers();
Writers layer_writers();

/// ONNX or its runtime lacks most operators for booleans and bytes, so those go through i32.
Writer through_i32(Writer writer, bool keeps_dtype = true);

}  // namespace spool::detail::onnx
