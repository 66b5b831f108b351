// The op table. One row per op and setting drives every general test: values against a plain reference in
// each floating dtype, first and second derivatives, strided and empty inputs, thread counts and errors.
#pragma once
#include <spool/core/tensor.hpp>

#include <functional>
#include <string>
#include <vector>

#include "tests/support/references/array.hpp"

namespace spool::test {

using Tensors = std::vector<Tensor>;
using Arrays = std::vector<Array>;

/// How to draw one input. Floating values are distinct, and exact in f32.
struct Input {
  Shape shape;
  double low = -2;
  double high = 2;           ///< Not included.
  DType dtype = DType::f32;  ///< f32 stands for each floating dtype in turn.
  bool differentiable = true;
  std::vector<double> values = {};  ///< Used as they are, if given.
};
inline Input reals(const Shape& shape, double low = -2, double high = 2) { return {shape, low, high}; }
/// Floating, but without a gradient.
inline Input fixed_reals(const Shape& shape, double low = -2, double high = 2) {
  return {shape, low, high, DType::f32, false};
}
inline Input integers(const Shape& shape, double low, double high, DType dtype = DType::i64) {
  return {shape, low, high, dtype, false};
}
inline Input booleans(const Shape& shape) { return integers(shape, 0, 2, DType::boolean); }
inline Input given(const Shape& shape, std::vector<double> values, DType dtype = DType::i64) {
  return {shape, 0, 0, dtype, is_floating(dtype), std::move(values)};
}

/// Inputs that must be refused, and a part of the message.
struct Refusal {
  std::vector<Input> inputs;
  std::string message;
};

struct Row {
  /// The public function, then after a space the setting, if it has several rows: "sum over dims 0 and 2".
  std::string name;
  /// Sets of inputs. Keep them to a few hundred elements, with odd sizes, and include an empty one.
  std::vector<std::vector<Input>> cases;
  /// Leaves its inputs unchanged. A sparse result is compared as a dense one. The seed is reset before each
  /// call.
  std::function<Tensor(const Tensors&)> call;
  /// Plain loops in double.
  std::function<Array(const Arrays&)> reference;
  std::vector<Refusal> refusals = {};
  /// False if the result has no gradient.
  bool differentiable = true;
  /// False if the result's shape depends on values, so that a recording must refuse the call.
  bool recordable = true;
  /// False if it takes f32 alone.
  bool all_floats = true;
  /// True if its kernels allocate, as Eigen's factorizations do.
  bool allocates = false;
};

/// Each file in rows/ adds its family with one of these at namespace scope.
struct Rows {
  explicit Rows(std::vector<Row> (*make)());
};
/// All rows, or those whose name contains SPOOL_ROWS. Throws if that leaves none.
const std::vector<Row>& table();

/// The same values for the same arguments. Floating inputs get the dtype `floating`.
Tensors draw(const std::vector<Input>& inputs, DType floating, uint64_t seed = 1);

}  // namespace spool::test
