#include "tests/support/references/lines.hpp"

#include <algorithm>
#include <cmath>

namespace spool::test {

double total_of(const Line& line) {
  double total = 0;
  for (const double value : line) total += value;
  return total;
}

double mean_of(const Line& line) { return total_of(line) / static_cast<double>(line.size()); }

double logsumexp_of(const Line& line) {
  double total = 0;
  for (const double value : line) total += std::exp(value);
  return std::log(total);
}

double variance_of(const Line& line) {
  const double mean = mean_of(line);
  Line squares;
  for (const double value : line) squares.push_back((value - mean) * (value - mean));
  return mean_of(squares);
}

Array reduce_lines(const Array& x, const DimList& dims, bool keepdim,
                   const std::function<double(const Line&)>& formula) {
  const int64_t rank = x.shape.rank();
  Shape kept;
  Shape reduced;
  Shape dropped;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const bool chosen = dims.empty() || std::any_of(dims.begin(), dims.end(),
                                                    [&](int64_t d) { return (d + rank) % rank == dim; });
    kept.push_back(chosen ? 1 : x.shape[dim]);
    reduced.push_back(chosen ? x.shape[dim] : 1);
    if (!chosen) dropped.push_back(x.shape[dim]);
  }
  Array result = generate(kept, [&](const Index& outer) {
    Line line;
    for_each_index(reduced, [&](Index index) {
      for (int64_t dim = 0; dim < rank; ++dim) index[dim] += outer[dim];
      line.push_back(x.at(index));
    });
    return formula(line);
  });
  if (!keepdim) result.shape = dropped;
  return result;
}

Array map_lines(const Array& x, int64_t dim, const std::function<Line(const Line&)>& formula, int64_t size) {
  if (x.shape.empty()) return Array(Shape{}, formula(x.values)[0]);
  if (dim < 0) dim += x.shape.rank();
  Array result(size < 0 ? x.shape : x.shape.replaced(dim, size));
  for_each_index(x.shape.replaced(dim, 1), [&](const Index& start) {
    Line line;
    for (int64_t i = 0; i < x.shape[dim]; ++i) line.push_back(x.at(start.replaced(dim, i)));
    line = formula(line);
    for (int64_t i = 0; i < result.shape[dim]; ++i)
      result.at(start.replaced(dim, i)) = line[static_cast<size_t>(i)];
  });
  return result;
}

}  // namespace spool::test
