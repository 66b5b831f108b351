// The smallest complete program: learns XOR, and needs no data.
#include <spool/spool.hpp>

#include <cstdio>

using namespace spool;

int main() {
  manual_seed(1);
  const Tensor inputs = tensor<float>({0, 0, 0, 1, 1, 0, 1, 1}, {4, 2});
  const Tensor targets = tensor<float>({0, 1, 1, 0}, {4, 1});

  auto model = nn::Sequential(nn::Linear(2, 16), nn::ReLU(), nn::Linear(16, 1));
  optim::Adam adam(model.parameters(), {.lr = 0.05});
  auto step = compile([&](const Tensor& x, const Tensor& y) {  // Without compile(): the same, eagerly.
    adam.zero_grad();
    Tensor loss = binary_cross_entropy_with_logits(model(x), y);
    loss.backward();
    adam.step();
    return loss;
  });

  for (int i = 0; i <= 200; ++i) {
    const Tensor loss = step(inputs, targets);
    if (i % 50 == 0) std::printf("step %3d  loss %.4f\n", i, loss.item<double>());
  }
  const std::vector<double> answers = sigmoid(model(inputs)).to_vector<double>();
  for (size_t i = 0; i < 4; ++i) std::printf("%zu xor %zu = %.3f\n", i / 2, i % 2, answers[i]);
}
