// Questions about how a graph computes a value.
#pragma once
#include <array>
#include <unordered_map>

#include "onnx/src/graph.hpp"

namespace spool::detail::onnx {

/// What is known of a value. It points into the graph.
struct Facts {
  const Node* node = nullptr;
  const Initializer* stored = nullptr;
  int readers = 0;  ///< An output of the graph counts as two.
  bool follows_shapes = false;
};
using FactsByName = std::unordered_map<std::string, Facts>;
FactsByName facts_of(const Graph& graph);

/// A value of the graph. A question that does not apply gives an empty one, so that questions can be chained.
class Term {
 public:
  Term() = default;
  Term(const FactsByName& all, const std::string& name);
  explicit operator bool() const { return facts_ != nullptr; }
  /// An empty one equals nothing.
  bool operator==(const Term& other) const { return facts_ != nullptr && facts_ == other.facts_; }
  const std::string& name() const { return name_; }
  const Facts& facts() const;

  /// Input `place` of the node that gives this, if that is an `op` of ONNX's.
  Term operand(std::string_view op, size_t place = 0) const;
  /// Both operands of a commutative `op`, in both orders.
  std::array<std::pair<Term, Term>, 2> pairs(std::string_view op) const;
  /// Of those, the one that stands beside `other`, or beside that number.
  Term beside(std::string_view op, const Term& other) const;
  Term beside(std::string_view op, double number) const;
  /// The `x` of `x * factor`, or of `x / (1 / factor)`.
  Term without_factor(double factor) const;

  /// Undefined unless it is a constant.
  Tensor constant() const;
  /// Of a floating constant without dims.
  std::optional<double> number() const;
  /// To within the rounding of its dtype.
  bool is_number(double value) const;

 private:
  const FactsByName* all_ = nullptr;
  const Facts* facts_ = nullptr;
  std::string name_;
};

}  // namespace spool::detail::onnx
