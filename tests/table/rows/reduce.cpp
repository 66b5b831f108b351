// Reductions, orderings and softmax.
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/sort.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/references/lines.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

using Cases = std::vector<std::vector<Input>>;
using Reducer = std::function<Tensor(const Tensor&, const DimList&, bool)>;
using LineFormula = std::function<double(const Line&)>;

Cases each(std::initializer_list<Input> inputs) {
  Cases cases;
  for (const Input& input : inputs) cases.push_back({input});
  return cases;
}

double place_of_max(const Line& line) {
  return static_cast<double>(std::max_element(line.begin(), line.end()) - line.begin());
}
double place_of_min(const Line& line) {
  return static_cast<double>(std::min_element(line.begin(), line.end()) - line.begin());
}
double max_of(const Line& line) { return *std::max_element(line.begin(), line.end()); }
double min_of(const Line& line) { return *std::min_element(line.begin(), line.end()); }
double nonzeros_of(const Line& line) {
  return static_cast<double>(line.size()) - static_cast<double>(std::count(line.begin(), line.end(), 0.0));
}
double sample_variance_of(const Line& line) {
  const auto count = static_cast<double>(line.size());
  return variance_of(line) * count / (count - 1);
}
double norm_of(const Line& line, double p) {
  Line powers;
  for (const double value : line) powers.push_back(std::pow(std::abs(value), std::isinf(p) ? 1 : p));
  return std::isinf(p) ? (p > 0 ? max_of(powers) : min_of(powers)) : std::pow(total_of(powers), 1 / p);
}

Row reduction(const std::string& name, const Reducer& reducer, const LineFormula& formula,
              const DimList& dims, bool keepdim, Cases cases, bool differentiable = true) {
  Row row{name + " over " + to_string(dims) + (keepdim ? ", kept" : ""), std::move(cases),
          [=](const Tensors& in) { return reducer(in[0], dims, keepdim); },
          [=](const Arrays& in) { return reduce_lines(in[0], dims, keepdim, formula); }};
  if (dims == Shape{0, 2}) row.refusals.push_back({{reals({3, 2})}, "dim 2 is out of range for rank 2"});
  row.differentiable = differentiable;
  return row;
}

/// Over everything, along rows, down columns, and over dims that are not adjacent.
void add_reductions(std::vector<Row>& rows, const std::string& name, const Reducer& reducer,
                    const LineFormula& formula) {
  rows.push_back(reduction(name, reducer, formula, {}, false, each({reals({5, 9})})));
  rows.push_back(reduction(name, reducer, formula, -1, true, each({reals({3, 37}), reals({0, 3})})));
  rows.push_back(reduction(name, reducer, formula, 1, false, each({reals({2, 3, 35})})));
  rows.push_back(reduction(name, reducer, formula, {0, 2}, false, each({reals({2, 3, 4, 2})})));
}

void add_sums_and_extremes(std::vector<Row>& rows) {
  const Reducer sums = [](const Tensor& x, const DimList& dims, bool keep) { return sum(x, dims, keep); };
  const Reducer means = [](const Tensor& x, const DimList& dims, bool keep) { return mean(x, dims, keep); };
  add_reductions(rows, "sum", sums, total_of);
  add_reductions(rows, "mean", means, mean_of);
  add_reductions(rows, "amax", amax, max_of);
  add_reductions(rows, "amin", amin, min_of);
  rows.push_back(reduction("sum", sums, total_of, 0, true, each({reals({}), reals({0, 3}), reals({67, 2})})));
  rows.push_back(reduction("mean", means, mean_of, {1, 2}, true, each({reals({2, 3, 2, 3})})));
  rows.back().refusals = {{{integers({2, 2, 2}, 0, 5)}, "needs a floating dtype"}};

  const Cases whole =
      each({integers({3, 4, 5}, -99, 99), integers({9, 2}, 0, 256, DType::u8),
            integers({7, 3}, -128, 128, DType::i8), integers({4, 3}, -9, 9, DType::i32), booleans({3, 7})});
  rows.push_back(reduction("sum of integers", sums, total_of, 1, false, whole, false));
  rows.push_back(reduction("amax of integers", amax, max_of, 1, false, whole, false));
  rows.back().refusals = {{{reals({3, 0})}, "hold no element"}};
  rows.push_back(reduction("amin of integers", amin, min_of, 0, true, whole, false));

  const Cases mixed = each({reals({3, 5, 7}), reals({4, 11}), integers({6, 9}, 0, 3), reals({0, 2})});
  rows.push_back(reduction(
      "argmax", [](const Tensor& x, const DimList& dims, bool keep) { return argmax(x, dims[0], keep); },
      place_of_max, 1, false, mixed, false));
  rows.push_back(reduction(
      "argmin", [](const Tensor& x, const DimList& dims, bool keep) { return argmin(x, dims[0], keep); },
      place_of_min, -1, true, mixed, false));
  const Cases plain = each({reals({3, 5}), reals({})});
  rows.push_back(reduction(
      "argmax", [](const Tensor& x, const DimList&, bool) { return argmax(x); }, place_of_max, {}, false,
      plain, false));
  rows.push_back(reduction(
      "max", [](const Tensor& x, const DimList&, bool) { return max(x); }, max_of, {}, false, plain));
  rows.push_back(reduction(
      "min", [](const Tensor& x, const DimList&, bool) { return min(x); }, min_of, {}, false, plain));
  rows.push_back(reduction(
      "max", [](const Tensor& x, const DimList& dims, bool keep) { return max(x, dims[0], keep).values; },
      max_of, 0, false, plain));
  rows.push_back(reduction(
      "min", [](const Tensor& x, const DimList& dims, bool keep) { return min(x, dims[0], keep).values; },
      min_of, -1, true, plain));
}

void add_statistics(std::vector<Row>& rows) {
  const Cases cases = each({reals({3, 2, 5}), reals({2, 0, 3})});
  const auto add = [&](const std::string& name, const Reducer& reducer, const LineFormula& formula) {
    rows.push_back(reduction(name, reducer, formula, {0, 2}, false, cases));
  };
  add(
      "var", [](const Tensor& x, const DimList& dims, bool) { return var(x, dims); }, sample_variance_of);
  add(
      "stddev", [](const Tensor& x, const DimList& dims, bool) { return stddev(x, dims); },
      [](const Line& line) { return std::sqrt(sample_variance_of(line)); });
  rows.push_back(reduction(
      "var of the population",
      [](const Tensor& x, const DimList& dims, bool keep) {
        return var(x, dims, {.correction = 0, .keepdim = keep});
      },
      variance_of, -1, true, cases));
  add("logsumexp", logsumexp, logsumexp_of);
  for (const double p : {2.0, 1.0, 3.0, 0.5, -1.0, HUGE_VAL, -HUGE_VAL}) {
    rows.push_back(reduction(
        "norm " + std::to_string(p),
        [=](const Tensor& x, const DimList& dims, bool keep) { return norm(x, p, dims, keep); },
        [=](const Line& line) { return norm_of(line, p); }, 1, false,
        each({reals({3, 5}, 0.5, 2), reals({2, 3}, -2, -0.5), reals({0, 2})})));
  }
  const Cases flags =
      each({booleans({9, 2}), integers({9, 2}, -1, 2), fixed_reals({3, 2}), booleans({3, 0})});
  rows.push_back(reduction(
      "any", any, [](const Line& line) { return nonzeros_of(line) > 0; }, 1, false, flags, false));
  rows.push_back(reduction(
      "all", all, [](const Line& line) { return nonzeros_of(line) == static_cast<double>(line.size()); }, 1,
      true, flags, false));
}

Row along(const std::string& name, int64_t dim, const std::function<Tensor(const Tensor&, int64_t)>& op,
          const std::function<Line(const Line&)>& formula, Cases cases, int64_t size = -1) {
  Row row{name + " along " + std::to_string(dim), std::move(cases),
          [=](const Tensors& in) { return op(in[0], dim); },
          [=](const Arrays& in) { return map_lines(in[0], dim, formula, size); }};
  if (dim == 1) row.refusals.push_back({{reals({3})}, "dim 1 is out of range for rank 1"});
  return row;
}

Line running_sums(Line line) {
  std::partial_sum(line.begin(), line.end(), line.begin());
  return line;
}
Line log_softmax_of(Line line) {
  const double shift = logsumexp_of(line);
  for (double& value : line) value -= shift;
  return line;
}
Line softmax_of(const Line& line) {
  Line result = log_softmax_of(line);
  for (double& value : result) value = std::exp(value);
  return result;
}
Line to_unit_length(Line line) {
  const double length = norm_of(line, 2);
  for (double& value : line) value /= length;
  return line;
}
Line ascending(Line line) {
  std::sort(line.begin(), line.end());
  return line;
}
Line descending(const Line& line) {
  const Line sorted = ascending(line);
  return {sorted.rbegin(), sorted.rend()};
}
/// An element comes after all larger ones, and after the equal ones before it.
Line descending_places(const Line& line) {
  Line places(line.size());
  for (size_t i = 0; i < line.size(); ++i) {
    size_t rank = 0;
    for (size_t j = 0; j < line.size(); ++j)
      rank += line[j] > line[i] || (line[j] == line[i] && j < i) ? 1 : 0;
    places[rank] = static_cast<double>(i);
  }
  return places;
}

void add_lines(std::vector<Row>& rows) {
  const Cases last = each({reals({17, 3}), reals({2, 35}), reals({}), reals({0, 4}), reals({3, 0})});
  const Cases middle = each({reals({2, 3, 11}), reals({1, 2, 67}), reals({2, 0, 3})});
  for (const auto& [dim, cases] : {std::pair{-1, last}, std::pair{1, middle}}) {
    rows.push_back(along("softmax", dim, softmax, softmax_of, cases));
    rows.back().refusals.push_back({{integers({2, 2}, 0, 5)}, "needs a floating dtype"});
    rows.push_back(along("log_softmax", dim, log_softmax, log_softmax_of, cases));
    rows.push_back(along("cumsum", dim, cumsum, running_sums, cases));
    rows.push_back(along(
        "sort", dim, [](const Tensor& x, int64_t d) { return sort(x, d).values; }, ascending, cases));
  }
  rows.push_back(along(
      "normalize", 1, [](const Tensor& x, int64_t d) { return normalize(x, {.dim = d}); }, to_unit_length,
      each({reals({2, 5, 3}), reals({0, 3})})));
  rows.push_back(along(
      "topk", 1, [](const Tensor& x, int64_t d) { return topk(x, 3, d).values; }, descending,
      each({reals({2, 5, 3}), reals({2, 41}), reals({0, 3})}), 3));
  rows.back().refusals.push_back({{reals({3, 2})}, "between 0 and the size 2, got 3"});

  const Cases whole = each({integers({3, 40}, -3, 3), integers({2, 9, 2}, 0, 256, DType::u8),
                            integers({2, 9}, -5, 5, DType::i8), booleans({2, 9})});
  rows.push_back(along("cumsum of integers", 1, cumsum, running_sums, whole));
  rows.back().differentiable = false;
  rows.push_back(along(
      "argsort descending", 1, [](const Tensor& x, int64_t d) { return argsort(x, d, true); },
      descending_places, whole));
  rows.back().differentiable = false;
}

const Rows reduce_family([] {
  std::vector<Row> rows;
  add_sums_and_extremes(rows);
  add_statistics(rows);
  add_lines(rows);
  return rows;
});

}  // namespace
}  // namespace spool::test
