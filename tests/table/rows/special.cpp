// The rarer functions of elements, products and distances.
#include <spool/spool.hpp>

#include <cmath>
#include <numeric>

#include "tests/support/references/lines.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

Row function_row(const char* name, Tensor (*call)(const Tensor&), double (*formula)(double), double low = -3,
                 double high = 3) {
  return {name,
          {{reals({3, 7}, low, high)}, {reals({2, 0}, low, high)}},
          [=](const Tensors& x) { return call(x[0]); },
          [=](const Arrays& x) { return map_elements(x, [=](const Line& v) { return formula(v[0]); }); }};
}

Line running_products(Line line) {
  std::partial_sum(line.begin(), line.end(), line.begin(), std::multiplies<>());
  return line;
}

/// For each row of `a` and each of `b`, the sum of a term over their elements.
Array over_row_pairs(const Array& a, const Array& b, double (*term)(double, double)) {
  return generate({a.shape[0], b.shape[0]}, [&](const Index& at) {
    double total = 0;
    for (int64_t k = 0; k < a.shape[1]; ++k) total += term(a.at({at[0], k}), b.at({at[1], k}));
    return total;
  });
}

std::vector<Row> special_rows() {
  const std::vector<std::vector<Input>> factors{
      {reals({3, 7}, -1.5, 1.5)}, {reals({2, 0})}, {given({2, 3}, {0, 2, 3, 0, 0, 1.5}, DType::f32)}};
  return {
      function_row("tan", tan, std::tan, -1.2, 1.2),
      function_row("asin", asin, std::asin, -0.9, 0.9),
      function_row("acos", acos, std::acos, -0.9, 0.9),
      function_row("atan", atan, std::atan),
      function_row("sinh", sinh, std::sinh),
      function_row("cosh", cosh, std::cosh),
      function_row("asinh", asinh, std::asinh),
      function_row("acosh", acosh, std::acosh, 1.1, 4),
      function_row("atanh", atanh, std::atanh, -0.9, 0.9),
      function_row("lgamma", lgamma, std::lgamma, 0.2, 30),
      function_row("lgamma of negative numbers", lgamma, std::lgamma, -2.8, -2.2),
      function_row(
          "hardsigmoid", hardsigmoid, [](double x) { return std::fmin(std::fmax(x / 6 + 0.5, 0), 1); }, -5,
          5),
      function_row("mish", mish, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }),
      {.name = "atan2",
       .cases = {{reals({3, 5}, 0.2, 2), reals({5}, -1.9, 2)}},
       .call = [](const Tensors& x) { return atan2(x[0], x[1]); },
       .reference =
           [](const Arrays& x) {
             return map_elements(x, [](const Line& v) { return std::atan2(v[0], v[1]); });
           }},
      {.name = "binary_cross_entropy",
       .cases = {{reals({3, 5}, 0.1, 0.9), reals({3, 5}, 0.1, 0.9)}},
       .call =
           [](const Tensors& x) { return binary_cross_entropy(x[0], x[1], {.reduction = Reduction::none}); },
       .reference =
           [](const Arrays& x) {
             return map_elements(
                 x, [](const Line& v) { return (v[1] - 1) * std::log1p(-v[0]) - v[1] * std::log(v[0]); });
           },
       .refusals = {{{reals({2}, 2, 3), reals({2}, 0, 1)}, "2 of the probabilities"}}},
      {.name = "prod",
       .cases = factors,
       .call = [](const Tensors& x) { return prod(x[0], 1); },
       .reference =
           [](const Arrays& x) {
             return reduce_lines(x[0], 1, false, [](const Line& line) {
               return line.empty() ? 1 : running_products(line).back();
             });
           }},
      {.name = "cumprod",
       .cases = factors,
       .call = [](const Tensors& x) { return cumprod(x[0], 1); },
       .reference = [](const Arrays& x) { return map_lines(x[0], 1, running_products); }},
      {.name = "cdist",
       .cases = {{reals({3, 5}, -1, 0), reals({4, 5}, 0.5, 2)},
                 {reals({27, 3}, -1, 0), reals({2, 3}, 0.5, 2)}},
       .call = [](const Tensors& x) { return cdist(x[0], x[1]); },
       .reference =
           [](const Arrays& x) {
             return map_elements(
                 {over_row_pairs(x[0], x[1], [](double a, double b) { return (a - b) * (a - b); })},
                 [](const Line& v) { return std::sqrt(v[0]); });
           },
       .refusals = {{{reals({2, 3}), reals({2, 4})}, "rows of one size"}}},
      {.name = "einsum",
       .cases = {{reals({3, 5}), reals({4, 5})}, {reals({2, 0}), reals({3, 0})}},
       .call = [](const Tensors& x) { return einsum("ik,jk->ij", x); },
       .reference =
           [](const Arrays& x) {
             return over_row_pairs(x[0], x[1], [](double a, double b) { return a * b; });
           },
       .refusals = {{{reals({2, 3}), reals({2, 4})}, "sizes 3 and 4 of k"}}},
  };
}

const Rows special_family(special_rows);

}  // namespace
}  // namespace spool::test
