#include "tests/support/references/array.hpp"

#include <algorithm>

namespace spool::test {
namespace {

size_t flat_index(const Shape& shape, const Index& index) {
  const int64_t lead = index.rank() - shape.rank();
  int64_t flat = 0;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    const int64_t coordinate = shape[dim] == 1 ? 0 : index[lead + dim];
    if (coordinate < 0 || coordinate >= shape[dim])
      throw std::out_of_range(to_string(index) + " in " + to_string(shape));
    flat = flat * shape[dim] + coordinate;
  }
  return static_cast<size_t>(flat);
}

}  // namespace

Array::Array(const Shape& sizes, double value)
    : shape(sizes), values(static_cast<size_t>(sizes.numel()), value) {}
Array::Array(const Tensor& tensor) : shape(tensor.shape()), values(tensor.to_vector<double>()) {}

double& Array::at(const Index& index) { return values[flat_index(shape, index)]; }
double Array::at(const Index& index) const { return values[flat_index(shape, index)]; }

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index = shape;
  std::fill(index.begin(), index.end(), 0);
  for (int64_t left = shape.numel(); left > 0; --left) {
    visit(index);
    for (int64_t dim = shape.rank() - 1; dim >= 0 && ++index[dim] == shape[dim]; --dim) index[dim] = 0;
  }
}

Array generate(const Shape& shape, const std::function<double(const Index&)>& value_at) {
  Array array(shape);
  int64_t flat = 0;
  for_each_index(shape, [&](const Index& index) { array[flat++] = value_at(index); });
  return array;
}

Array map_elements(const std::vector<Array>& arrays,
                   const std::function<double(const std::vector<double>&)>& formula) {
  Shape shape;
  for (const Array& array : arrays) {
    while (shape.rank() < array.shape.rank()) shape = shape.inserted(0, 1);
    const int64_t lead = shape.rank() - array.shape.rank();
    for (int64_t dim = 0; dim < array.shape.rank(); ++dim) {
      if (array.shape[dim] != 1) shape[lead + dim] = array.shape[dim];
    }
  }
  std::vector<double> elements(arrays.size());
  return generate(shape, [&](const Index& index) {
    for (size_t i = 0; i < arrays.size(); ++i) elements[i] = arrays[i].at(index);
    return formula(elements);
  });
}

}  // namespace spool::test
