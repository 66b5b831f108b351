// References for ops that work along dims.
#pragma once
#include "tests/support/references/array.hpp"

namespace spool::test {

using Line = std::vector<double>;

double total_of(const Line& line);
double mean_of(const Line& line);
double logsumexp_of(const Line& line);
/// The mean of the squared distances from the mean.
double variance_of(const Line& line);

/// Applies `formula` to the elements behind each result, in row-major order. No dims means all.
Array reduce_lines(const Array& x, const DimList& dims, bool keepdim,
                   const std::function<double(const Line&)>& formula);
/// Replaces each line along `dim` by `formula(line)`, which has `size` elements; -1 keeps the size.
Array map_lines(const Array& x, int64_t dim, const std::function<Line(const Line&)>& formula,
                int64_t size = -1);

}  // namespace spool::test
