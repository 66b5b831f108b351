// Two steps of each update, with the same gradient.
#include <spool/optim/optimizers.hpp>

#include <cmath>

#include "core/internal/tensor_impl.hpp"
#include "tests/support/expect.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

using Make = std::function<optim::Optimizer(const Tensors&)>;
/// How far two steps move a parameter against its gradient.
using Distance = std::function<double(double gradient)>;

Tensor after_two_steps(const Make& make, const Tensor& start, const Tensor& gradient) {
  const Tensor parameter = start.detach().clone().requires_grad_();
  optim::Optimizer optimizer = make({parameter});
  parameter.set_grad(gradient);
  optimizer.step();
  optimizer.step();
  return parameter.detach();
}

Row dense_row(const std::string& name, const Make& make, const Distance& distance) {
  return {.name = name,
          .cases = {{reals({7, 13}), reals({7, 13})}, {reals({}), reals({})}, {reals({0, 3}), reals({0, 3})}},
          .call = [=](const Tensors& in) { return after_two_steps(make, in[0], in[1]); },
          .reference =
              [=](const Arrays& in) {
                return map_elements(in, [&](const auto& v) { return v[0] - distance(v[1]); });
              },
          .differentiable = false,
          .recordable = false};
}

/// The gradient has room for three rows, and holds rows 1 and 4.
Row sliced_row(const std::string& name, const Make& make, const Distance& distance) {
  return {.name = name + " on a sparse gradient",
          .cases = {{reals({6, 11}), reals({3, 11})},
                    {reals({5, 1}), reals({3, 1})},
                    {reals({5, 0}), reals({3, 0})}},
          .call =
              [=](const Tensors& in) {
                const detail::SparseParts parts{longs({2}, {}).to(in[0].device()),
                                                longs({1, 4, 0}).to(in[0].device()),
                                                in[1].detach().contiguous()};
                return after_two_steps(make, in[0],
                                       detail::make_sparse(detail::Layout::sliced, in[0].shape(), parts));
              },
          .reference =
              [=](const Arrays& in) {
                return generate(in[0].shape, [&](const Index& at) {
                  return in[0].at(at) - (at[0] % 3 == 1 ? distance(in[1].at({at[0] / 3, at[1]})) : 0);
                });
              },
          .differentiable = false,
          .recordable = false};
}

const Rows updates_family([] {
  const Make sgd = [](const Tensors& p) { return optim::SGD(p, {.lr = 0.25}); };
  const Make momentum = [](const Tensors& p) { return optim::SGD(p, {.lr = 0.25, .momentum = 0.5}); };
  const Make adam = [](const Tensors& p) { return optim::Adam(p, {.lr = 0.25, .eps = 0.5, .lazy = true}); };
  const Make adagrad = [](const Tensors& p) { return optim::Adagrad(p, {.lr = 0.25, .eps = 0.5}); };
  const Make rmsprop = [](const Tensors& p) {
    return optim::RMSprop(p, {.lr = 0.25, .alpha = 0.5, .eps = 0.5});
  };
  const auto scaled = [](double g, double squares) { return 0.25 * g / (std::sqrt(squares * g * g) + 0.5); };
  const Distance by_sgd = [](double g) { return 0.5 * g; };
  const Distance by_adam = [=](double g) { return 2 * scaled(g, 1); };
  const Distance by_adagrad = [=](double g) { return scaled(g, 1) + scaled(g, 2); };
  return std::vector<Row>{
      dense_row("optim::SGD", sgd, by_sgd),
      dense_row("optim::SGD with momentum", momentum, [](double g) { return 0.25 * (g + 1.5 * g); }),
      dense_row("optim::Adam", adam, by_adam),
      dense_row("optim::Adagrad", adagrad, by_adagrad),
      dense_row("optim::RMSprop", rmsprop, [=](double g) { return scaled(g, 0.5) + scaled(g, 0.75); }),
      sliced_row("optim::SGD", sgd, by_sgd),
      sliced_row("optim::Adam", adam, by_adam),
      sliced_row("optim::Adagrad", adagrad, by_adagrad),
  };
});

}  // namespace
}  // namespace spool::test
