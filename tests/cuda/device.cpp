// Moving tensors, the errors at the device's edge, and sizes at which kernels take several passes.
#include <spool/io.hpp>

#include <cmath>
#include <cstdlib>
#include <thread>

#include "tests/cuda/devices.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

void check_as_on_cpu(const Tensors& inputs, const std::function<Tensors(const Tensors&)>& function,
                     double tolerance = 0) {
  check_agree(function(moved(inputs)), function(inputs), tolerance);
}

TEST_CASE("cuda: a missing GPU gets a clear error" * doctest::skip(cuda::is_available())) {
  CHECK(refuses([] { zeros({2}).to(gpu); }, {"cuda: found no GPU", cuda::why_unavailable()}));
  CHECK(!cuda::why_unavailable().empty());
}

TEST_CASE("cuda: tensors move there and back, and their gradients follow" * needs_gpu()) {
  const Tensor x = floats({1, 2, 3, 4, 5, 6}, {2, 3}).requires_grad_();
  const Tensor there = transpose(x, 0, 1).to(gpu);
  CHECK(there.device() == gpu);
  CHECK(has_values(there, {1, 4, 2, 5, 3, 6}));
  sum((there * there).to(Device::cpu)).backward();
  CHECK(x.grad().device() == Device::cpu);
  CHECK(has_values(x.grad(), {2, 4, 6, 8, 10, 12}));
  CHECK(to_string(longs({7, 8}).to(gpu)) == "[7, 8] i64 [2] on cuda");
  const Tensor sparse = floats({0, 2, 3, 0}, {2, 2}).to_sparse().to(gpu);
  CHECK(sparse.nnz() == 2);
  CHECK(has_values(sparse.to(Device::cpu), {0, 2, 3, 0}));
}

TEST_CASE("cuda: nothing falls back to the CPU" * needs_gpu()) {
  const Tensor x = ones({2, 2}, DType::f32, gpu);
  CHECK(refuses([&] { x + ones({2}); }, {"add", "input 0 is on cuda and input 1 on cpu"}));
  CHECK(refuses([&] { cross_entropy(x, longs({0, 1})); }, {"cross_entropy", "on cpu"}));
  CHECK(refuses([&] { x.data<float>(); }, {"is on cuda"}));
  CHECK(refuses([&] { matmul(x.to(DType::f64), x.to(DType::f64)); }, {"matmul: has no CUDA kernel for f64"}));
  CHECK(refuses([&] { matmul(x.to_sparse(), x.to_sparse()); }, {"has no CUDA kernel"}));
}

TEST_CASE("cuda: freed memory serves again, and running out of it does no harm" * needs_gpu()) {
  cuda::empty_cache();
  const int64_t before = cuda::memory_use().in_use_bytes;
  for (int64_t size = 1000; size < 1020; ++size) zeros({size}, DType::f32, gpu);
  CHECK(cuda::memory_use().cached_bytes == (std::getenv("SPOOL_CUDA_CACHE") != nullptr ? 0 : 4096));
  CHECK(cuda::memory_use().in_use_bytes <= before + 512);
  CHECK(refuses([] { zeros({int64_t{1} << 48}, DType::f32, gpu); }, {"cuda: out of memory"}));
  CHECK(cuda::memory_use().cached_bytes == 0);
  CHECK(has_values(ones({2}, DType::f32, gpu), {1, 1}));
}

TEST_CASE("cuda: a model's state is saved from the GPU, and loaded onto it" * needs_gpu()) {
  const ScratchFolder folder;
  nn::Linear saved(3, 2), loaded(3, 2);
  io::save_safetensors(folder / "model.safetensors", saved.to(gpu).state_dict());
  loaded.to(gpu).load_state_dict(io::load_safetensors(folder / "model.safetensors"));
  check_agree(loaded.parameters(), saved.parameters(), 0);
}

TEST_CASE("cuda: a seed gives the CPU's random numbers" * needs_gpu()) {
  const auto draws = [](Device device) {
    manual_seed(5);
    return Tensors{rand({99}, DType::f32, device), randn({99}, DType::f32, device),
                   randn({9}, DType::f64, device), randint(-3, 9, {99}, DType::i64, device),
                   randperm(300, device)};
  };
  check_agree(draws(gpu), draws(Device::cpu), 1e-5);
}

TEST_CASE("cuda: NaN, infinities and ties come out as on the CPU" * needs_gpu()) {
  const Tensor x = floats({-1, NAN, 2, NAN, -INFINITY, 5, 5, -0.0F, 1e4, -1e4, 0, 1e-45F}, {3, 4});
  check_as_on_cpu(
      {x, longs({0, 1, 1})},
      [](const Tensors& in) -> Tensors {
        const Tensor& x = in[0];
        return {relu(x),
                relu_backward(-ones_like(x), x),
                amax(x, 1),
                amin(x, 1),
                argmax(x, 1),
                argmin(x, 0),
                argsort(x, 1),
                softmax(x, 1),
                nonzero(x),
                x.to(DType::i64),
                max_pool2d(unsqueeze(x, 0), 2),
                cross_entropy(x, in[1], {.reduction = Reduction::none})};
      },
      1e-6);
  const Tensor close = floats({49999, 50001}).to(gpu);
  CHECK(has_values(layer_norm(close, ones_like(close), zeros_like(close)), {-1, 1}, 1e-4));
}

TEST_CASE("cuda: long lines are folded in several passes" * needs_gpu()) {
  manual_seed(1);
  const Tensors inputs{randn({2100, 7}).requires_grad_(), randint(0, 7, {2100}), randn({3, 17000})};
  check_as_on_cpu(
      inputs,
      [](const Tensors& in) -> Tensors {
        const Tensor& x = in[0];
        const Tensor weight = ones({7}, DType::f32, x.device()).requires_grad_();
        const Tensor normal =
            layer_norm(batch_norm(x, {}, {}, weight, weight, {.training = true}), weight, weight);
        const Tensor loss = cross_entropy(normal, in[1]);
        const Tensors gradients = grad(loss, {x, weight});
        return {loss,
                gradients[0] * 2100,
                gradients[1],
                sum(x),
                mean(x, 0),
                argmax(x, 0),
                amin(x),
                sum(in[1]),
                cumsum(in[1], 0),
                cumsum(x, 0),
                sum(in[2], 0),
                softmax(in[2], 0),
                log_softmax(in[2], 1)};
      },
      1e-4);
  const Tensor ids = zeros({5000}, DType::i64, gpu);
  slice(ids, 0, 3000, 5000).copy_(arange(7, 2007));
  CHECK(refuses([&] { gather(zeros({7}, DType::f32, gpu), ids); },
                {"gather: index 7 is out of range for size 7"}));
}

TEST_CASE("cuda: many repeated indices give the CPU's result, and the same bits each time" * needs_gpu()) {
  manual_seed(2);
  const Tensors inputs{randn({50, 3}),
                       randn({3001, 3}),
                       randint(0, 50, {3001}),
                       randint(0, 3001, {3001}),
                       relu(randn({130, 131}) - 1),
                       relu(randn({130, 131}))};
  const auto results = [](const Tensors& in) -> Tensors {
    const Tensor a = in[4].to_sparse(), b = in[5].to_sparse();
    const Tensor weight = in[4].detach().requires_grad_();
    return {spread_for_gather(in[0], in[1], in[2]),
            spread(in[0], in[1], 0, in[2], in[3]),
            argsort(in[2], 0),
            argsort(in[5], 0),
            nonzero(in[4]),
            nonzero(in[5], {.size = 100}),
            a + b,
            a * b,
            relu_backward(a, b),
            sum(a, 0),
            matmul(transpose(a, 0, 1), in[5]),
            grad(sum(matmul(transpose(b, 0, 1), weight)), {weight})[0]};
  };
  check_as_on_cpu(inputs, results, 1e-5);
  check_agree(results(moved(inputs)), results(moved(inputs)), 0);
}

TEST_CASE("cuda: threads may record, replay and run eager ops at the same time" * needs_gpu()) {
  std::vector<double> totals(3);
  std::vector<std::thread> threads;
  threads.reserve(totals.size());
  for (double& total : totals) {
    threads.emplace_back([&total] {
      for (int64_t size = 2; size < 12; ++size) {
        const auto step =
            compile([](const Tensor& x, const Tensor& ids) { return sum(gather(matmul(x, x), ids)); });
        total += step(ones({size, size}, DType::f32, gpu), longs({1}).to(gpu)).item<double>();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(totals == std::vector<double>(3, 505));
}

}  // namespace
}  // namespace spool::test
