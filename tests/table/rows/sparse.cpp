// Each call makes its sparse operands from dense inputs, so gradients are checked through to those.
#include <spool/core/from_memory.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/sparse.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "ops/internal/sparse/dispatch.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

using Cases = std::vector<std::vector<Input>>;

/// Input `i`, as CSR, where the mask that follows it holds.
Tensor csr(const Tensors& in, size_t i) { return where(in[i + 1], in[i], 0).to_sparse(); }
Array masked(const Arrays& in, size_t i) {
  return map_elements({in[i], in[i + 1]}, [](const auto& v) { return v[1] != 0 ? v[0] : 0; });
}

/// A value and a mask for each sparse operand, and then the other inputs.
std::vector<Input> operands(const std::vector<Shape>& sparse, const std::vector<Input>& others = {}) {
  std::vector<Input> inputs;
  for (const Shape& shape : sparse) inputs.insert(inputs.end(), {reals(shape), booleans(shape)});
  inputs.insert(inputs.end(), others.begin(), others.end());
  return inputs;
}

Array transposed(const Array& x) {
  return generate({x.shape[1], x.shape[0]}, [&](const Index& i) { return x.at({i[1], i[0]}); });
}

Array product(const Array& a, const Array& b) {
  return generate({a.shape[0], b.shape[1]}, [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < a.shape[1]; ++k) total += a.at({i[0], k}) * b.at({k, i[1]});
    return total;
  });
}

Array summed_to(const Array& x, const Shape& shape) {
  Array sums(shape);
  for_each_index(x.shape, [&](const Index& i) { sums.at(i) += x.at(i); });
  return sums;
}

/// A [7, width] table with row `ids[i]` increased by `rows[i]`.
Array spread_reference(const Array& ids, const Array& rows) {
  Array table({7, rows.shape[1]});
  for_each_index(rows.shape, [&](const Index& i) {
    table.at({static_cast<int64_t>(ids[i[0]]), i[1]}) += rows.at(i);
  });
  return table;
}
Tensor sliced_input(const Tensors& in, size_t i) {
  return detail::sparse::rows_gradient({7, in[i + 1].size(1)}, in[i], in[i + 1]);
}

using Binary = Tensor (*)(const Tensor&, const Tensor&);
using Formula = double (*)(const std::vector<double>&);

void add_binary_rows(std::vector<Row>& rows, const std::string& name, Binary op, Formula formula) {
  const Cases mixed{operands({{5, 7}}, {reals({5, 7})}), operands({{0, 3}}, {reals({0, 3})})};
  rows.push_back({name + " CSR and CSR",
                  {operands({{5, 7}, {5, 7}}), operands({{3, 0}, {3, 0}})},
                  [=](const Tensors& in) { return op(csr(in, 0), csr(in, 2)); },
                  [=](const Arrays& in) {
                    return map_elements({masked(in, 0), masked(in, 2)}, formula);
                  },
                  {{operands({{5, 7}, {1, 7}}), "to_dense()"}}});
  rows.push_back({name + " CSR and dense", mixed, [=](const Tensors& in) { return op(csr(in, 0), in[2]); },
                  [=](const Arrays& in) {
                    return map_elements({masked(in, 0), in[2]}, formula);
                  }});
  rows.push_back({name + " dense and CSR", mixed, [=](const Tensors& in) { return op(in[2], csr(in, 0)); },
                  [=](const Arrays& in) {
                    return map_elements({in[2], masked(in, 0)}, formula);
                  }});
  rows.push_back(
      {name + " sliced and sliced",
       {{integers({5}, 0, 7), reals({5, 3}), integers({4}, 0, 7, DType::i32), reals({4, 3})}},
       [=](const Tensors& in) { return op(sliced_input(in, 0), sliced_input(in, 2)); },
       [=](const Arrays& in) {
         return map_elements({spread_reference(in[0], in[1]), spread_reference(in[2], in[3])}, formula);
       }});
}

void add_product_rows(std::vector<Row>& rows) {
  const auto with_bias = [](const Array& x, const Array& weight, const Array& bias) {
    return map_elements({product(x, transposed(weight)), bias}, [](const auto& v) { return v[0] + v[1]; });
  };
  rows.insert(
      rows.end(),
      {{"matmul CSR and dense",
        {operands({{5, 7}}, {reals({7, 11})}), operands({{2, 9}}, {reals({9, 1})}),
         operands({{3, 0}}, {reals({0, 2})})},
        [](const Tensors& in) { return matmul(csr(in, 0), in[2]); },
        [](const Arrays& in) { return product(masked(in, 0), in[2]); },
        {{operands({{5, 7}}, {reals({6, 3})}), "inner sizes differ: [5, 7] x [6, 3]"}}},
       {"matmul dense and CSR",
        {operands({{7, 5}}, {reals({3, 7})}), operands({{7, 5}}, {reals({0, 7})})},
        [](const Tensors& in) { return matmul(in[2], csr(in, 0)); },
        [](const Arrays& in) { return product(in[2], masked(in, 0)); }},
       {"matmul CSR and CSR",
        {operands({{5, 4}, {4, 7}}), operands({{3, 0}, {0, 2}})},
        [](const Tensors& in) { return matmul(csr(in, 0), csr(in, 2)); },
        [](const Arrays& in) { return product(masked(in, 0), masked(in, 2)); }},
       {"linear CSR and dense",
        {operands({{2, 9}}, {reals({5, 9}), reals({5})}), operands({{9, 3}}, {reals({5, 3}), reals({5})})},
        [](const Tensors& in) { return linear(csr(in, 0), in[2], in[3]); },
        [=](const Arrays& in) { return with_bias(masked(in, 0), in[2], in[3]); },
        {{operands({{2, 9}}, {reals({5, 9}), reals({4})}), "bias"}}},
       {"linear dense and CSR",
        {operands({{5, 7}}, {reals({3, 7}), reals({5})})},
        [](const Tensors& in) { return linear(in[2], csr(in, 0), in[3]); },
        [=](const Arrays& in) { return with_bias(in[2], masked(in, 0), in[3]); }},
       {"linear CSR and CSR",
        {operands({{3, 7}, {5, 7}}, {reals({5})})},
        [](const Tensors& in) { return linear(csr(in, 0), csr(in, 2), in[4]); },
        [=](const Arrays& in) { return with_bias(masked(in, 0), masked(in, 2), in[4]); }}});
}

std::vector<Row> sparse_rows() {
  const Cases one{operands({{5, 19}}), operands({{0, 3}})};
  const Cases by_column{operands({{5, 7}}, {reals({7}, 0.5, 2)}), operands({{5, 7}}, {reals({}, 0.5, 2)})};
  const auto csr_arrays = [](std::vector<double> row_ptr, const std::vector<double>& cols) {
    const auto entries = static_cast<int64_t>(cols.size());
    return std::vector{given({4}, std::move(row_ptr)), given({entries}, cols, DType::i32), reals({entries})};
  };
  std::vector<Row> rows{
      {"to_sparse",
       one,
       [](const Tensors& in) { return csr(in, 0); },
       [](const Arrays& in) { return masked(in, 0); },
       {{operands({{2, 3, 4}}), "needs a matrix"}}},
      {"sparse_csr",
       {csr_arrays({0, 2, 2, 5}, {1, 4, 0, 1, 3}), csr_arrays({0, 0, 0, 0}, {})},
       [](const Tensors& in) {
         return sparse_csr(in[0], in[1], in[2], {3, 5});
       },
       [](const Arrays& in) {
         Array x({3, 5});
         for (int64_t e = 0, row = 0; e < in[1].shape[0]; ++e) {
           while (in[0][row + 1] <= static_cast<double>(e)) ++row;
           x.at({row, static_cast<int64_t>(in[1][e])}) = in[2][e];
         }
         return x;
       },
       {{csr_arrays({1, 1, 1, 2}, {0, 1}), "start at 0, got 1"},
        {csr_arrays({0, 9, 1, 2}, {0, 1}), "not decrease, got 1 after 9"},
        {csr_arrays({0, 1, 1, 3}, {0, 1}), "ends at 3, but there are 2"},
        {csr_arrays({0, 1, 1, 2}, {0, 5}), "column 5 is out of range for size 5"},
        {csr_arrays({0, 1, 1, 2}, {-1, 0}), "column -1"},
        {csr_arrays({0, 2, 2, 2}, {3, 3}), "ascend within a row, got 3 after 3"},
        {{given({2}, {0, 1}), given({1}, {0}), reals({1})}, "row_ptr of shape [4], got [2]"},
        {{given({4}, {0, 1, 1, 1}), given({1}, {0}), reals({2})}, "[1] and [2]"},
        {{given({4}, {0, 1, 1, 1}), reals({1}), reals({1})}, "i32 or i64"}}},
      {"sparse_coo",
       {{integers({23}, 0, 3), integers({23}, 0, 5, DType::i32), reals({23})},
        {integers({0}, 0, 3), integers({0}, 0, 5), reals({0})}},
       [](const Tensors& in) {
         return sparse_coo(in[0], in[1], in[2], {3, 5});
       },
       [](const Arrays& in) {
         Array x({3, 5});
         for (int64_t e = 0; e < in[2].shape[0]; ++e)
           x[static_cast<int64_t>(in[0][e] * 5 + in[1][e])] += in[2][e];
         return x;
       },
       {{{given({1}, {3}), given({1}, {0}), reals({1})}, "3"},
        {{given({1}, {0}), given({2}, {0, 1}), reals({1})}, "one length"}}},
      {"sparse_mask",
       {operands({{5, 7}})},
       [](const Tensors& in) { return sparse_mask(in[0], in[1].to_sparse()); },
       [](const Arrays& in) { return masked(in, 0); }},
      {"transpose CSR", one, [](const Tensors& in) { return transpose(csr(in, 0), 0, 1); },
       [](const Arrays& in) { return transposed(masked(in, 0)); }},
      {"slice CSR",
       {operands({{7, 5}})},
       [](const Tensors& in) { return slice(csr(in, 0), 0, -6, 99, 2); },
       [](const Arrays& in) {
         return generate({3, 5}, [x = masked(in, 0)](const Index& i) { return x.at({1 + 2 * i[0], i[1]}); });
       }},
      {"gather CSR",
       {operands({{4, 5}}, {integers({9}, 0, 4)}), operands({{4, 5}}, {integers({0}, 0, 4)})},
       [](const Tensors& in) { return gather(csr(in, 0), in[2]); },
       [](const Arrays& in) {
         return generate({in[2].shape[0], 5}, [&, x = masked(in, 0)](const Index& i) {
           return x.at({static_cast<int64_t>(in[2][i[0]]), i[1]});
         });
       },
       {{operands({{4, 5}}, {given({1}, {4})}), "4"}}},
      {"sum CSR", one, [](const Tensors& in) { return sum(csr(in, 0)); },
       [](const Arrays& in) { return summed_to(masked(in, 0), {}); }},
      {"sum CSR over rows", one, [](const Tensors& in) { return sum(csr(in, 0), 0); },
       [](const Arrays& in) { return summed_to(masked(in, 0), {in[0].shape[1]}); }},
      {"sum CSR over columns", one, [](const Tensors& in) { return sum(csr(in, 0), -1, true); },
       [](const Arrays& in) {
         return summed_to(masked(in, 0), {in[0].shape[0], 1});
       }},
      {"relu CSR", one, [](const Tensors& in) { return relu(csr(in, 0)); },
       [](const Arrays& in) {
         return map_elements({masked(in, 0)}, [](const auto& v) { return std::fmax(v[0], 0); });
       }},
      {"leaky_relu CSR", one, [](const Tensors& in) { return leaky_relu(csr(in, 0), -0.5); },
       [](const Arrays& in) {
         return map_elements({masked(in, 0)}, [](const auto& v) { return v[0] > 0 ? v[0] : -0.5 * v[0]; });
       }},
      {"prelu CSR",
       by_column,
       [](const Tensors& in) { return prelu(csr(in, 0), in[2]); },
       [](const Arrays& in) {
         return map_elements({masked(in, 0), in[2]},
                             [](const auto& v) { return v[0] > 0 ? v[0] : v[1] * v[0]; });
       },
       {{operands({{5, 4}}, {reals({3})}), "3"}}},
      {"div CSR by a broadcast divisor", by_column, [](const Tensors& in) { return csr(in, 0) / in[2]; },
       [](const Arrays& in) {
         return map_elements({masked(in, 0), in[2]}, [](const auto& v) { return v[0] / v[1]; });
       }},
      {"embedding_bag's sliced gradient",
       {{given({4}, {0, 2, 2, 5}), given({5}, {6, 1, 3, 6, 2}), reals({5}), reals({3, 9})}},
       [](const Tensors& in) {
         return detail::sparse::bags_gradient({7, 9}, in[0], in[1], in[2], in[3], 3);
       },
       [](const Arrays& in) {
         return spread_reference(
             in[1], generate({5, 9}, [&](const Index& i) {
               return in[1][i[0]] == 3 ? 0 : in[2][i[0]] * in[3].at({i[0] < 2 ? 0 : 2, i[1]});
             }));
       }},
  };
  add_binary_rows(rows, "add", operator+, [](const auto& v) { return v[0] + v[1]; });
  add_binary_rows(rows, "sub", operator-, [](const auto& v) { return v[0] - v[1]; });
  add_binary_rows(rows, "mul", operator*, [](const auto& v) { return v[0] * v[1]; });
  add_binary_rows(rows, "relu_backward", relu_backward, [](const auto& v) { return v[0] > 0 ? v[1] : 0; });
  add_product_rows(rows);
  return rows;
}

const Rows sparse_family(sparse_rows);

}  // namespace
}  // namespace spool::test
