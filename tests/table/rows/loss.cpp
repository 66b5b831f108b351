#include <spool/ops/loss.hpp>

#include <cmath>

#include "tests/support/references/lines.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

std::string name_of(Reduction reduction) {
  return reduction == Reduction::mean ? " mean" : reduction == Reduction::sum ? " sum" : " none";
}

Array reduced(const Array& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return Array(Shape{}, reduction == Reduction::mean ? mean_of(losses.values) : total_of(losses.values));
}

Tensor optional(const Tensors& in, size_t i) { return i < in.size() ? in[i] : Tensor(); }

/// Inputs: scores, labels or probabilities, and optionally weights.
struct ClassLoss {
  Array operator()(const Arrays& in) const {
    const Array& x = in[0];
    const int64_t dim = x.shape.rank() > 1 ? 1 : 0;
    const int64_t classes = x.shape[dim];
    const bool probabilities = in[1].shape == x.shape;
    const Array shifts = reduce_lines(x, dim, true, logsumexp_of);
    double divisor = 0;
    Array losses = generate(x.shape.erased(dim), [&](const Index& index) {
      if (!probabilities && in[1].at(index) == ignored) return 0.0;
      double loss = 0;
      for (int64_t c = 0; c < classes; ++c) {
        const Index place = index.inserted(dim, c);
        const double weight = in.size() > 2 ? in[2][c] : 1;
        const double target = probabilities                               ? in[1].at(place)
                              : in[1].at(index) == static_cast<double>(c) ? 1
                                                                          : 0;
        const double smoothed = target * (1 - smoothing) + smoothing / static_cast<double>(classes);
        loss -= weight * smoothed * (x.at(place) - (from_logits ? shifts.at(place) : 0));
        divisor += probabilities ? 1 / static_cast<double>(classes) : weight * target;
      }
      return loss;
    });
    if (reduction != Reduction::mean) return reduced(losses, reduction);
    return Array(Shape{}, total_of(losses.values) / divisor);
  }

  Reduction reduction;
  bool from_logits;
  double smoothing;
  double ignored;
};

void add_class_losses(std::vector<Row>& rows, Reduction reduction) {
  std::vector<std::vector<Input>> labelled{
      {reals({19, 5}), integers({19}, 0, 5)},
      {reals({3, 11}), given({3}, {10, 2, 0}, DType::i32), fixed_reals({11}, 0.5, 2)},
      {reals({2, 4, 3}), given({2, 3}, {0, 1, 2, 3, 2, 1}), fixed_reals({4}, 0.5, 2)},
      {reals({4}), given({}, {3})}};
  if (reduction != Reduction::mean) labelled.push_back({reals({0, 3}), integers({0}, 0, 3)});
  const std::vector<Refusal> refusals{
      {{reals({2, 3}), given({2}, {0, 7})}, "7"},
      {{reals({2, 3}), given({3}, {0, 1, 1})}, "need labels of shape [2], got [3]"},
      {{reals({2, 3}), given({2}, {0, 1}), fixed_reals({4})}, "each of 3 classes, got [4]"},
      {{reals({}), given({}, {0})}, "at least one class"}};
  for (const double smoothing : {0.0, 0.25}) {
    rows.push_back({"cross_entropy" + name_of(reduction) + (smoothing > 0 ? ", smoothed" : ""), labelled,
                    [=](const Tensors& in) {
                      return cross_entropy(in[0], in[1], {optional(in, 2), 2, reduction, smoothing});
                    },
                    ClassLoss{reduction, true, smoothing, 2}, refusals});
  }
  rows.push_back({"nll_loss" + name_of(reduction), labelled,
                  [=](const Tensors& in) {
                    return nll_loss(in[0], in[1], {optional(in, 2), 2, reduction});
                  },
                  ClassLoss{reduction, false, 0, 2}, refusals});
  rows.push_back(
      {"cross_entropy" + name_of(reduction) + ", of probabilities",
       {{reals({3, 5}), reals({3, 5}, 0, 1)}, {reals({2, 3, 2}), reals({2, 3, 2}, 0, 1), reals({3}, 0.5, 2)}},
       [=](const Tensors& in) {
         return cross_entropy(in[0], in[1], {optional(in, 2), -100, reduction, 0.25});
       },
       ClassLoss{reduction, true, 0.25, -100},
       {{{reals({2, 3}), reals({2})}, "labels are i32 or i64"}}});
}

double huber(double difference, double delta) {
  const double distance = std::abs(difference);
  return distance < delta ? distance * distance / 2 : delta * (distance - delta / 2);
}

void add_elementwise_losses(std::vector<Row>& rows, Reduction reduction) {
  const auto add = [&](const std::string& name, std::vector<std::vector<Input>> cases,
                       const std::function<Tensor(const Tensors&)>& call, double (*formula)(const Line&)) {
    if (reduction != Reduction::mean) cases.push_back({reals({0, 2}), reals({0, 2})});
    rows.push_back({name + name_of(reduction),
                    cases,
                    call,
                    [=](const Arrays& in) { return reduced(map_elements(in, formula), reduction); },
                    {{{reals({2, 3}), reals({4})}, "[4]"}}});
  };
  // The differences keep away from the kinks at 0 and 1.5.
  const std::vector<std::vector<Input>> pairs{{reals({3, 5}, 0.5, 1), reals({3, 5}, -0.25, 0.25)},
                                              {reals({2, 3}, -3, -2), reals({3}, 0, 1)}};
  add(
      "mse_loss", pairs, [=](const Tensors& in) { return mse_loss(in[0], in[1], {reduction}); },
      [](const Line& v) { return (v[0] - v[1]) * (v[0] - v[1]); });
  add(
      "l1_loss", pairs, [=](const Tensors& in) { return l1_loss(in[0], in[1], {reduction}); },
      [](const Line& v) { return std::abs(v[0] - v[1]); });
  add(
      "huber_loss", pairs,
      [=](const Tensors& in) {
        return huber_loss(in[0], in[1], {reduction, 1.5});
      },
      [](const Line& v) { return huber(v[0] - v[1], 1.5); });
  add(
      "smooth_l1_loss", pairs,
      [=](const Tensors& in) {
        return smooth_l1_loss(in[0], in[1], {reduction, 1.5});
      },
      [](const Line& v) { return huber(v[0] - v[1], 1.5) / 1.5; });
  add(
      "binary_cross_entropy_with_logits",
      {{reals({3, 5}), reals({3, 5}, 0, 1)},
       {reals({2, 3}), reals({2, 3}, 0, 1), reals({2, 1}, 0.5, 2), reals({3}, 0.5, 3)}},
      [=](const Tensors& in) {
        return binary_cross_entropy_with_logits(in[0], in[1], {optional(in, 2), reduction, optional(in, 3)});
      },
      [](const Line& v) {
        const double p = 1 / (1 + std::exp(-v[0]));
        const bool weighted = v.size() > 2;
        return -(weighted ? v[2] : 1) *
               ((weighted ? v[3] : 1) * v[1] * std::log(p) + (1 - v[1]) * std::log(1 - p));
      });
  add(
      "kl_div", {{reals({3, 5}), reals({3, 5}, 0.25, 1)}},
      [=](const Tensors& in) { return kl_div(in[0], in[1], {reduction}); },
      [](const Line& v) { return v[1] * (std::log(v[1]) - v[0]); });
  add(
      "kl_div of logarithms,", {{reals({3, 5}), reals({3, 5}, -2, 0)}},
      [=](const Tensors& in) {
        return kl_div(in[0], in[1], {reduction, true});
      },
      [](const Line& v) { return std::exp(v[1]) * (v[1] - v[0]); });
}

Array one_hot_of_five(const Arrays& in) {
  const int64_t rank = in[0].shape.rank();
  return generate(in[0].shape.inserted(rank, 5), [&](const Index& index) {
    return in[0].at(index.erased(rank)) == static_cast<double>(index.back());
  });
}

const Rows loss_family([] {
  std::vector<Row> rows;
  for (const Reduction reduction : {Reduction::mean, Reduction::sum, Reduction::none}) {
    add_class_losses(rows, reduction);
    add_elementwise_losses(rows, reduction);
  }
  rows.push_back(
      {.name = "one_hot",
       .cases = {{integers({2, 3}, 0, 5)}, {integers({}, 0, 5, DType::i32)}, {integers({0}, 0, 5)}},
       .call = [](const Tensors& in) { return one_hot(in[0], 5); },
       .reference = one_hot_of_five,
       .refusals = {{{given({2}, {0, -1})}, "-1"}},
       .differentiable = false});
  return rows;
});

}  // namespace
}  // namespace spool::test
