// Factors are not unique, so the rows multiply them into something that is, and that needs each of them.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/linalg.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {
namespace matrix_rows {

Index place(Index index, int64_t row, int64_t column) {
  index[index.rank() - 2] = row;
  index.back() = column;
  return index;
}
int64_t row_of(const Index& index) { return index[index.rank() - 2]; }

Array flipped(const Array& a) {
  const auto swapped = [](const Index& i) { return place(i, i.back(), row_of(i)); };
  return generate(swapped(a.shape), [&](const Index& i) { return a.at(swapped(i)); });
}

Array times(const Array& a, const Array& b) {
  const Shape& larger = a.shape.rank() > b.shape.rank() ? a.shape : b.shape;
  return generate(place(larger, row_of(a.shape), b.shape.back()), [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < a.shape.back(); ++k)
      total += a.at(place(i, row_of(i), k)) * b.at(place(i, k, i.back()));
    return total;
  });
}

/// Of matrices of 3 x 3.
double cofactor(const Array& a, const Index& i) {
  const auto next = [&](int64_t down, int64_t right) {
    return a.at(place(i, (row_of(i) + down) % 3, (i.back() + right) % 3));
  };
  return next(1, 1) * next(2, 2) - next(1, 2) * next(2, 1);
}
double determinant(const Array& a, const Index& i) {
  double total = 0;
  for (int64_t k = 0; k < 3; ++k) total += a.at(place(i, 0, k)) * cofactor(a, place(i, 0, k));
  return total;
}
Array inverse(const Array& a) {
  return flipped(generate(a.shape, [&](const Index& i) { return cofactor(a, i) / determinant(a, i); }));
}

Array per_matrix(const Array& a, const std::function<double(const Index&)>& value) {
  const int64_t rank = a.shape.rank();
  return generate(a.shape.erased(rank - 1).erased(rank - 2),
                  [&](const Index& i) { return value(i.inserted(rank - 2, 0).inserted(rank - 2, 0)); });
}
Array squared_norms(const Array& a) {
  const Array gram = times(flipped(a), a);
  return per_matrix(a, [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < a.shape.back(); ++k) total += gram.at(place(i, k, k));
    return total;
  });
}

/// Input 1, a fixed diagonal, keeps the matrices regular and their spectra apart.
Tensor regular(const Tensors& x) { return x[0] + x[1]; }
Array regular(const Arrays& x) {
  return map_elements({x[0], x[1]}, [](const std::vector<double>& v) { return v[0] + v[1]; });
}
Tensor symmetric(const Tensors& x) { return regular(x) + transpose(regular(x), -2, -1); }
Array symmetric(const Arrays& x) { return regular(Arrays{regular(x), flipped(regular(x))}); }

std::vector<Input> matrices(const Shape& shape, const std::vector<Input>& sides = {}) {
  const int64_t rows = row_of(shape), columns = shape.back();
  const Array diagonal = generate({rows, columns}, [](const Index& i) {
    return i[0] == i[1] ? 0.75 * static_cast<double>(i[0] + 1) : 0;
  });
  std::vector<Input> inputs{reals(shape, -0.125, 0.125),
                            {diagonal.shape, 0, 0, DType::f32, false, diagonal.values}};
  inputs.insert(inputs.end(), sides.begin(), sides.end());
  return inputs;
}

std::vector<Row> all_rows() {
  using namespace linalg;
  const std::vector squares{matrices({2, 3, 3}), matrices({3, 3}), matrices({0, 3, 3})};
  const std::vector oblongs{matrices({2, 4, 3}), matrices({2, 3}), matrices({3, 3}), matrices({0, 3, 2})};
  const std::vector systems{matrices({2, 3, 3}, {reals({3, 2}, -1, 1)}),
                            matrices({3, 3}, {reals({2, 3, 2}, -1, 1)}),
                            matrices({3, 3}, {reals({3, 0}, -1, 1)})};
  std::vector<Row> rows{
      {.name = "solve linalg",
       .cases = systems,
       .call = [](const Tensors& x) { return solve(regular(x), x[2]); },
       .reference = [](const Arrays& x) { return times(inverse(regular(x)), x[2]); },
       .refusals = {{matrices({3, 3}, {reals({2, 3})}), "needs 3 rows"},
                    {matrices({3, 2}, {reals({3})}), "square"},
                    {matrices({3, 3}, {integers({3}, 0, 2)}), "dtypes differ"}}},
      {.name = "solve_triangular linalg",
       .cases = systems,
       .call = [](const Tensors& x) { return solve_triangular(regular(x), x[2], {.upper = false}); },
       .reference =
           [](const Arrays& x) {
             const Array a = regular(x);
             const auto lower = [&](const Index& i) { return row_of(i) >= i.back() ? a.at(i) : 0; };
             return times(inverse(generate(a.shape, lower)), x[2]);
           }},
      {.name = "inv linalg",
       .cases = squares,
       .call = [](const Tensors& x) { return inv(regular(x)); },
       .reference = [](const Arrays& x) { return inverse(regular(x)); }},
      {.name = "det linalg",
       .cases = squares,
       .call = [](const Tensors& x) { return det(regular(x)); },
       .reference =
           [](const Arrays& x) {
             return per_matrix(x[0], [&](const Index& i) { return determinant(regular(x), i); });
           }},
      {.name = "slogdet linalg",
       .cases = squares,
       .call =
           [](const Tensors& x) {
             const auto [sign, logarithm] = slogdet(-regular(x));
             return sign * logarithm;
           },
       .reference =
           [](const Arrays& x) {
             return per_matrix(x[0], [&](const Index& i) { return -std::log(determinant(regular(x), i)); });
           }},
      {.name = "cholesky linalg",
       .cases = squares,
       .call =
           [](const Tensors& x) {
             const Tensor l = cholesky(symmetric(x));
             return matmul(l, transpose(l, -2, -1));
           },
       .reference = [](const Arrays& x) { return symmetric(x); }},
      {.name = "eigh linalg",
       .cases = squares,
       .call =
           [](const Tensors& x) {
             const auto [values, vectors] = eigh(symmetric(x));
             return matmul(vectors / unsqueeze(values, -2), transpose(vectors, -2, -1));
           },
       .reference = [](const Arrays& x) { return inverse(symmetric(x)); }},
      {.name = "eigvalsh linalg",
       .cases = squares,
       .call = [](const Tensors& x) { return sum(square(eigvalsh(symmetric(x))), -1); },
       .reference = [](const Arrays& x) { return squared_norms(symmetric(x)); }},
      {.name = "qr linalg",
       .cases = oblongs,
       .call =
           [](const Tensors& x) {
             const auto [q, r] = qr(regular(x));
             return matmul(matmul(q, r), matmul(transpose(r, -2, -1), r));
           },
       .reference =
           [](const Arrays& x) { return times(regular(x), times(flipped(regular(x)), regular(x))); }},
      {.name = "svd linalg",
       .cases = oblongs,
       .call =
           [](const Tensors& x) {
             const auto [u, s, vh] = svd(regular(x), {.full_matrices = false});
             return matmul(u * unsqueeze(s * s * s, -2), vh);
           },
       .reference =
           [](const Arrays& x) { return times(regular(x), times(flipped(regular(x)), regular(x))); }},
      {.name = "svdvals linalg",
       .cases = oblongs,
       .call = [](const Tensors& x) { return sum(square(svdvals(regular(x))), -1); },
       .reference = [](const Arrays& x) { return squared_norms(regular(x)); }},
      {.name = "lstsq linalg",
       .cases = {matrices({2, 4, 3}, {reals({2, 4, 2}, -1, 1)}), matrices({3, 3}, {reals({3, 1}, -1, 1)})},
       .call = [](const Tensors& x) { return lstsq(regular(x), x[2]).solution; },
       .reference =
           [](const Arrays& x) {
             const Array a = regular(x);
             return times(inverse(times(flipped(a), a)), times(flipped(a), x[2]));
           }},
  };
  for (Row& row : rows) row.allocates = true;
  return rows;
}

const Rows registered(all_rows);

}  // namespace matrix_rows
}  // namespace
}  // namespace spool::test
