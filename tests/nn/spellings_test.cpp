// The public names as programs spell them: braces, designated options, any type of number, temporaries.
#include <spool/spool.hpp>

#include <array>
#include <optional>
#include <span>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

TEST_CASE("spellings: tensors") {
  const int rows = 2;
  const std::vector<int64_t> sizes{2, 3};
  CHECK(zeros({rows, 3}).shape() == sizes);
  CHECK(std::vector<int64_t>(ones(sizes).shape()) == sizes);
  CHECK(tensor(std::vector<double>{4}, {}).item<int>() == 4);
  CHECK(tensor<float>({1, 2}, {2}).dtype() == DType::f32);
  CHECK(tensor(std::vector<bool>{true, false}, {2}).to_vector<bool>() == std::vector<bool>{true, false});
  CHECK(tensor(std::vector<long long>{1}, {1}).dtype() == DType::i64);
  CHECK(full({}, 1).dtype() == DType::f32);
  CHECK(full({0}, true, DType::boolean).numel() == 0);
  CHECK(has_values(randint(rows, 3, {1}), {2}));
  CHECK(has_values(arange(sizes.size()), {0, 1}));

  std::array<float, 4> memory{1, 2, 3, 4};
  const Tensor borrowed = borrow(memory.data(), {2, 2}, {1, 2});
  std::array<double, 4> out{};
  borrowed.copy_to(std::span(out));
  CHECK(out == std::array<double, 4>{1, 3, 2, 4});
  CHECK(refuses([&] { borrow(std::as_const(memory).data(), {4}).copy_(ones({4})); }, {"read-only"}));

  const std::vector<int32_t> cols{2, 0};
  const std::vector<double> values{5, 7};
  CHECK(has_values(sparse_csr(std::vector<int32_t>{0, 1, 2}, cols, values, {2, 3}), {0, 0, 5, 7, 0, 0}));
  CHECK(has_values(sparse_coo(std::vector<int32_t>{0, 0}, cols, values, {1, 3}), {7, 0, 5}));
  CHECK(has_values(sparse_coo({0, 0}, {1, 1}, {3.0F, -5.0F}, {1, 2}), {0, -2}));
}

TEST_CASE("spellings: ops") {
  const Tensor x = floats({-1, 2, 3, 0}, {2, 2});
  CHECK(has_values(2 * x + 1.0F - x / size_t{2} * 2U, {0, 3, 4, 1}));
  CHECK(has_values(maximum(x, 0) + minimum(x, 0.5), {-1, 2.5, 3.5, 0}));
  CHECK(has_values((x > 0) & ~(3.0 <= x), {0, 1, 0, 0}));
  CHECK(has_values((eq(x, 0) | (x < 0)) ^ ne(x, 2), {0, 0, 1, 0}));
  CHECK(refuses([&] { x& x; }, {"&", "boolean", "f32"}));
  CHECK(has_values(clamp(x, 0, 2.5) + pow(x, 2), {1, 6, 11.5, 0}));
  CHECK(has_values(sum(x, {0}) + mean(x, std::vector<int64_t>{-1}) + amax(x, {0, 1}), {5.5, 6.5}));
  CHECK(logsumexp(x, {x.dim() - 1}, true).shape() == Shape{2, 1});
  CHECK(has_values(linear(x, eye(2), {}), {-1, 2, 3, 0}));
  CHECK(has_values(cat({slice(x, 0, 0, 1), slice(x, 0, 0, 2, 2)}, -1), {-1, 2, -1, 2}));
  const Tensor image = reshape(x, {1, 1, 2, -1});
  CHECK(conv2d(image, image, {}, {.stride = 2, .padding = 2, .dilation = 1, .groups = 1}).numel() == 9);
  CHECK(has_values(max_pool2d(image, {1, 2}) + avg_pool2d(image, 2), {3, 4}));
  const int size = 4;
  CHECK(has_values(where(x > 2, {.size = size / 2, .fill = -7}), {1, 0, -7, -7}));
  CHECK(has_values(where(x > 2, x, -x), {1, -2, 3, 0}));

  const float scale = 0.5F;
  const QTensor q = quantize(x, {.scale = scale, .zero_point = size, .min = -128, .max = 127});
  CHECK(has_values(relu(q, {.scale = 1}).codes(), {0, 2, 3, 0}));
  CHECK(has_values(dequantize(leaky_relu(q, 2, {.scale = 0.25, .zero_point = -20})), {-2, 2, 3, 0}));
  CHECK(has_values(dequantize(relu6(prelu(q, -ones({1}), {}), 0, 2, {})), {1, 2, 2, 0}));
}

TEST_CASE("spellings: training") {
  const Tensor w = ones({2}).requires_grad_();
  const Tensor b = zeros({}).requires_grad_();
  std::optional<optim::SGD> sgd;
  sgd = optim::SGD({w, b}, {.lr = 1, .momentum = 0.9, .weight_decay = 0, .nesterov = true});
  sgd->set_lr(0);
  optim::AdamW adam({w}, {.lr = 1e-3F, .weight_decay = 0});
  const auto step = compile([&](Tensor x, auto scale) {
    sgd->zero_grad();
    const Tensor loss = mse_loss(w * x + b, x * scale);
    loss.backward();
    sgd->step();
    return std::pair{loss, x};
  });
  const auto [loss, same] = step(ones({2}), 3);
  CHECK(has_values(loss, {4}));
  CHECK(has_values(step(same, 0.5).first, {0.25}));
  CHECK(has_values(grad(grad(sum(w * w * w), {w}, {.create_graph = true})[0], {w}, {.seed = w})[0], {6, 6}));
}
