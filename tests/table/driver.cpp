#include "tests/table/driver.hpp"

#include <doctest/doctest.h>

#include <spool/autograd/grad.hpp>
#include <spool/core/settings.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "tests/support/expect.hpp"

namespace spool::test {

void for_each_case(const std::function<void(const Row&, const Case&)>& check) {
  for (const Row& row : table()) {
    for (size_t i = 0; i < row.cases.size(); ++i) {
      INFO("row '", row.name, "', case ", i);
      try {
        check(row, row.cases[i]);
      } catch (const std::exception& error) {
        FAIL_CHECK(std::string(error.what()));
      }
    }
  }
}

Tensors draw_leaves(const Row& row, const Case& inputs, DType floating, uint64_t seed) {
  Tensors tensors = draw(inputs, floating, seed);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (row.differentiable && inputs[i].differentiable && is_floating(inputs[i].dtype))
      tensors[i].requires_grad_();
  }
  return tensors;
}

Tensor run(const Row& row, const Tensors& inputs) {
  manual_seed(7);
  return row.call(inputs);
}

Tensors result_and_gradients(const Row& row, const Tensors& inputs) {
  const auto dense = [](const Tensor& tensor) { return tensor.is_sparse() ? tensor.to_dense() : tensor; };
  const Tensor result = dense(run(row, inputs));
  Tensors found{result};
  if (!result.requires_grad()) return found;
  Tensors leaves;
  for (const Tensor& input : inputs) {
    if (input.requires_grad()) leaves.push_back(input);
  }
  const Tensor seed = draw({reals(result.shape(), -1, 1)}, result.dtype(), 3)[0].to(result.device());
  const Tensors gradients = grad(result, leaves, {.allow_unused = true, .seed = seed});
  for (size_t i = 0; i < leaves.size(); ++i) {
    found.push_back(gradients[i].defined() ? dense(gradients[i]) : zeros_like(leaves[i]));
  }
  return found;
}

Tensor joined_gradients(const Row& row, const Tensors& x) {
  const Tensor y = row.call(x).to_dense();
  Tensors leaves;
  std::ranges::copy_if(x, std::back_inserter(leaves), &Tensor::requires_grad);
  // The result is its own seed, so that the rule's dependence on the incoming gradient is tested too.
  Tensors pieces{zeros({0}, y.dtype(), y.device())};
  for (const Tensor& gradient : grad(y, leaves, {.create_graph = true, .allow_unused = true, .seed = y})) {
    if (gradient.defined()) pieces.push_back(flatten(gradient.to_dense()));
  }
  return cat(pieces);
}

void check_all_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  CHECK(actual.size() == expected.size());
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    INFO("tensor ", i);
    CHECK(is_close(actual[i], expected[i], tolerance));
  }
}

Tensor rearranged(const Tensor& tensor, int arrangement) {
  Shape reversed_dims;
  Shape reversed_sizes;
  for (int64_t dim = tensor.dim() - 1; dim >= 0; --dim) {
    reversed_dims.push_back(dim);
    reversed_sizes.push_back(tensor.size(dim));
  }
  const int64_t count = tensor.numel();
  const Tensor room = full({2 * count + 1}, 99, tensor.dtype(), tensor.device());
  const Tensor view = arrangement == 0 ? reshape(slice(room, 0, 1, 2 * count + 1, 2), tensor.shape())
                      : arrangement == 1
                          ? permute(reshape(slice(room, 0, 0, count), reversed_sizes), reversed_dims)
                          : reshape(slice(room, 0, 1, count + 1), tensor.shape());
  return view.copy_(tensor.detach()).detach().requires_grad_(tensor.requires_grad());
}

}  // namespace spool::test
