// A plain array of doubles, for references that share no code with the library's kernels.
#pragma once
#include <spool/core/tensor.hpp>

#include <functional>
#include <vector>

namespace spool::test {

using Index = Shape;

struct Array {
  explicit Array(const Shape& sizes, double value = 0);
  explicit Array(const Tensor& tensor);

  double& operator[](int64_t flat) { return values[static_cast<size_t>(flat)]; }
  double operator[](int64_t flat) const { return values[static_cast<size_t>(flat)]; }
  /// Broadcasts: extra leading coordinates, and those along a dim of size 1, are ignored.
  double& at(const Index& index);
  double at(const Index& index) const;

  Shape shape;
  std::vector<double> values;
};

/// In row-major order.
void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit);
Array generate(const Shape& shape, const std::function<double(const Index&)>& value_at);
/// Applies `formula` to the elements of the arrays, broadcast against each other.
Array map_elements(const std::vector<Array>& arrays,
                   const std::function<double(const std::vector<double>&)>& formula);

}  // namespace spool::test
