// Normalizations and attention.
#include <spool/ops/attention.hpp>
#include <spool/ops/norm.hpp>

#include <cmath>

#include "tests/support/references/lines.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

constexpr double eps = 0.01;

/// Values: x, mean, variance, and optionally weight and bias.
double normalized(const Line& v) {
  return (v[0] - v[1]) / std::sqrt(v[2] + eps) * (v.size() > 3 ? v[3] : 1) + (v.size() > 4 ? v[4] : 0);
}

/// `in` holds x, and optionally weight and bias.
Array normalized_over(const DimList& dims, Arrays in) {
  in.insert(in.begin() + 1,
            {reduce_lines(in[0], dims, true, mean_of), reduce_lines(in[0], dims, true, variance_of)});
  return map_elements(in, normalized);
}

Array layer_norm_of(const Arrays& in) {
  return normalized_over(in.size() > 1 && in[1].shape.rank() == 2 ? DimList{-2, -1} : DimList{-1}, in);
}

Array rms_norm_of(Arrays in) {
  const Array squares = map_elements({in[0]}, [](const Line& v) { return v[0] * v[0]; });
  in.insert(in.begin() + 1, {Array(Shape{}), reduce_lines(squares, -1, true, mean_of)});
  return map_elements(in, normalized);
}

/// Turns all arrays but the first so that they broadcast along its dim 1.
Arrays per_channel(Arrays in) {
  for (size_t i = 1; i < in.size(); ++i) {
    while (in[i].shape.rank() < in[0].shape.rank() - 1) in[i].shape.push_back(1);
  }
  return in;
}

Array batch_norm_of(const Arrays& in) {
  DimList dims{0};
  for (int64_t dim = 2; dim < in[0].shape.rank(); ++dim) dims.push_back(dim);
  return normalized_over(dims, per_channel(in));
}

Array group_norm_of(Arrays in) {
  const Shape shape = in[0].shape;
  in[0].shape = {shape[0], 2, shape.erased(0).numel() / 2};
  in[0] = normalized_over({2}, {in[0]});
  in[0].shape = shape;
  return map_elements(per_channel(in), [](const Line& v) { return v[0] * v[1] + v[2]; });
}

/// Inputs: query, key, value, and optionally a mask.
struct AttentionOf {
  Array operator()(const Arrays& in) const {
    const int64_t row = in[0].shape.rank() - 2;
    const int64_t features = in[0].shape.back();
    return generate(in[0].shape.replaced(row + 1, in[2].shape.back()), [&](const Index& out) {
      const Index shared =
          grouped ? out.replaced(row - 1, out[row - 1] / (in[0].shape[row - 1] / in[1].shape[row - 1])) : out;
      double total = 0;
      double mixed = 0;
      for (int64_t key = 0; key < in[1].shape[in[1].shape.rank() - 2] && !(causal && key > out[row]); ++key) {
        double score = 0;
        for (int64_t f = 0; f < features; ++f) {
          score +=
              in[0].at(out.replaced(row + 1, f)) * in[1].at(shared.replaced(row, key).replaced(row + 1, f));
        }
        double weight = std::exp(score * scale.value_or(1 / std::sqrt(static_cast<double>(features))));
        if (in.size() > 3) {
          const double mask = in[3].at(out.replaced(row + 1, key));
          weight *= boolean_mask ? mask : std::exp(mask);
        }
        total += weight;
        mixed += weight * in[2].at(shared.replaced(row, key));
      }
      return total > 0 ? mixed / total : 0;
    });
  }

  bool causal = false;
  bool boolean_mask = false;
  std::optional<double> scale = {};
  bool grouped = false;
};

Tensor given_or_none(const Tensors& in, size_t i) { return i < in.size() ? in[i] : Tensor(); }

Row attention(const std::string& setting, const AttentionOf& how, std::vector<std::vector<Input>> cases,
              std::vector<Refusal> refusals = {}) {
  return {"scaled_dot_product_attention" + setting, std::move(cases),
          [=](const Tensors& in) {
            return scaled_dot_product_attention(
                in[0], in[1], in[2], {given_or_none(in, 3), 0, how.causal, how.scale, how.grouped});
          },
          how, std::move(refusals)};
}

const Rows norm_family([] {
  const Input query = reals({2, 3, 4}, -1, 1);
  const Input key = reals({2, 5, 4}, -1, 1);
  const Input value = reals({2, 5, 3});
  // Enough scores to be taken in blocks.
  const Input many_queries = reals({67, 2}, -1, 1), many_keys = reals({35, 2}, -1, 1),
              many_values = reals({35, 1});
  return std::vector<Row>{
      {"layer_norm",
       {{reals({3, 19}), reals({19}), reals({19})},
        {reals({2, 3, 5}), reals({3, 5})},
        {reals({18, 3})},
        {reals({7})},
        {reals({0, 3}), reals({3}), reals({3})}},
       [](const Tensors& in) {
         if (in.size() == 1) return layer_norm(in[0], {in[0].size(-1)}, {}, {}, {.eps = eps});
         return layer_norm(in[0], in[1], given_or_none(in, 2), {.eps = eps});
       },
       layer_norm_of,
       {{{reals({2, 3}), reals({4})}, "[2, 3] must end in the normalized shape [4]"},
        {{reals({2, 3}), reals({3}), reals({2})}, "bias must have shape [3], got [2]"},
        {{integers({2, 3}, 0, 5)}, "needs a floating dtype"}}},
      {"rms_norm",
       {{reals({3, 19}), reals({19})}, {reals({2, 2, 3})}, {reals({0, 3}), reals({3})}},
       [](const Tensors& in) {
         return rms_norm(in[0], {in[0].size(-1)}, given_or_none(in, 1), {.eps = eps});
       },
       rms_norm_of,
       {{{reals({2, 3}), reals({4})}, "weight must have shape [3], got [4]"}}},
      {"batch_norm in training",
       {{reals({3, 35}), reals({35}), reals({35})},
        {reals({2, 3, 3, 3}), reals({3}), reals({3})},
        {reals({1, 2, 5})},
        {reals({0, 3}), reals({3}), reals({3})}},
       [](const Tensors& in) {
         return batch_norm(in[0], {}, {}, given_or_none(in, 1), given_or_none(in, 2),
                           {.training = true, .eps = eps});
       },
       batch_norm_of,
       {{{reals({1, 3})}, "more than one value per channel"},
        {{reals({3})}, "needs [batch, channels, ...]"},
        {{reals({2, 3}), reals({2})}, "weight must have shape [3], got [2]"}}},
      {"batch_norm with running statistics",
       {{reals({1, 11}), fixed_reals({11}), fixed_reals({11}, 0.5, 2), reals({11}), reals({11})},
        {reals({2, 3, 9}), fixed_reals({3}), fixed_reals({3}, 0.5, 2)},
        {reals({0, 3}), fixed_reals({3}), fixed_reals({3}, 0.5, 2)}},
       [](const Tensors& in) {
         return batch_norm(in[0], in[1], in[2], given_or_none(in, 3), given_or_none(in, 4), {.eps = eps});
       },
       [](const Arrays& in) { return map_elements(per_channel(in), normalized); },
       {{{reals({2, 3}), fixed_reals({3}), fixed_reals({4})}, "running_var must have shape [3], got [4]"}}},
      attention("", {},
                {{query, key, value},
                 {query, reals({5, 4}), reals({1, 5, 2}), reals({3, 5})},
                 {many_queries, many_keys, many_values, fixed_reals({35})},
                 {query, reals({2, 0, 4}), reals({2, 0, 3})}},
                {{{query, reals({2, 5, 3}), value}, "differ in features"},
                 {{query, key, reals({2, 4, 3})}, "differ in length"},
                 {{query, key, value, reals({4, 2, 3, 5})}, "does not broadcast"},
                 {{query, key, value, integers({3, 5}, 0, 2)}, "boolean or floating"}}),
      {.name = "group_norm",
       .cases = {{reals({3, 4, 5}), reals({4}), reals({4})}, {reals({0, 6}), reals({6}), reals({6})}},
       .call = [](const Tensors& x) { return group_norm(x[0], 2, x[1], x[2], {.eps = eps}); },
       .reference = group_norm_of,
       .refusals = {{{reals({2, 3}), reals({3}), reals({3})}, "multiple of the 2 groups"}}},
      attention(" causal and scaled", {.causal = true, .scale = 0.75},
                {{query, key, value}, {many_queries, many_keys, many_values}}),
      attention(" with grouped queries", {.grouped = true},
                {{reals({4, 3, 4}, -1, 1), key, value, reals({4, 1, 5})},
                 {reals({4, 33, 1}), reals({2, 65, 1}), reals({2, 65, 1})}},
                {{{reals({3, 3, 4}), key, value}, "which divides the query's"},
                 {{query, key, reals({1, 5, 3})}, "one number of key and value heads"},
                 {{reals({3, 4}), key, value}, "enable_gqa needs [..., heads, length, features]"}}),
      attention(
          " with a boolean mask", {.boolean_mask = true},
          {{query, key, value, given({3, 5}, {1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1}, DType::boolean)},
           {many_queries, many_keys, many_values, booleans({67, 1})}}),
  };
});

}  // namespace
}  // namespace spool::test
