// The expected values are PyTorch's, for the same waves.
#include <spool/nn/attention.hpp>
#include <spool/nn/norm.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

namespace {

Tensor wave(const Shape& shape, double phase) {
  return reshape(sin(arange(shape.numel()) * 0.7 + phase), shape);
}

void fill_with_waves(const nn::Module& module) {
  double phase = 0;
  for (const Tensor& parameter : module.parameters())
    parameter.detach().copy_(wave(parameter.shape(), phase++) * 0.5);
}

std::string keys_of(const nn::Module& module) {
  std::string keys;
  for (const auto& [key, tensor] : module.state_dict()) keys += key + " ";
  return keys;
}

}  // namespace

TEST_CASE("MultiheadAttention attends to itself as PyTorch's does") {
  const nn::MultiheadAttention attention(4, 2, {.batch_first = true});
  CHECK(keys_of(attention) == "in_proj_bias in_proj_weight out_proj.bias out_proj.weight ");
  CHECK(has_values(attention.out_proj.bias, {0, 0, 0, 0}));
  fill_with_waves(attention);
  const Tensor x = wave({2, 2, 4}, 1).requires_grad_();
  const Tensor padding = longs({0, 0, 0, 1}, {2, 2}).to(DType::boolean);
  const auto [output, weights] = attention(x, x, x, {.key_padding_mask = padding});
  CHECK(has_values(output,
                   {0.183697, -0.530927, -0.0876599, -0.928329, -0.115217, -0.31894, -0.188223, -0.950811,
                    -0.38718, -0.0195483, -0.480446, -0.699523, -0.38718, -0.0195483, -0.480446, -0.699523},
                   1e-5));
  CHECK(has_values(weights, {0.432153, 0.567847, 0.655056, 0.344944, 1, 0, 1, 0}, 1e-5));
  sum(square(output)).backward();
  CHECK(has_values(x.grad(),
                   {-0.262722, -0.175607, -0.00590269, 0.166578, -0.287173, -0.314777, -0.194336, 0.0175042,
                    -0.0793887, 0.152821, 0.313157, 0.326209, 0, 0, 0, 0},
                   1e-5));
  CHECK(has_values(
      attention.in_proj_bias.grad(),
      {0.125265, -0.185423, 0.555726, -0.587531, 0, 0, 0, 0, 1.76037, 2.47006, 2.01805, 0.616917}, 1e-5));

  CHECK(is_close(attention(x, x.clone(), x, {.key_padding_mask = padding}).output, output));
  const Tensor first = select(x, 0, 0);
  CHECK(is_close(attention(first, first, first).output, select(output, 0, 0)));
  CHECK(is_close(attention(x, x, x, {.is_causal = true}).output,
                 attention(x, x, x, {.attn_mask = triu(ones({2, 2}), 1) > 0}).output));
}

TEST_CASE("MultiheadAttention takes other key sizes and extra keys as PyTorch's does") {
  const nn::MultiheadAttention attention(4, 2,
                                         {.add_bias_kv = true, .add_zero_attn = true, .kdim = 3, .vdim = 5});
  CHECK(
      keys_of(attention) ==
      "bias_k bias_v in_proj_bias k_proj_weight out_proj.bias out_proj.weight q_proj_weight v_proj_weight ");
  fill_with_waves(attention);
  const auto [output, weights] = attention(wave({1, 2, 4}, 1), wave({2, 2, 3}, 2), wave({2, 2, 5}, 3),
                                           {.attn_mask = wave({4, 1, 2}, 4), .average_attn_weights = false});
  CHECK(has_values(output, {0.180084, 0.629533, 0.320463, 0.225428, 0.262243, 0.588495, 0.315637, 0.27556},
                   1e-5));
  CHECK(weights.shape() == Shape{2, 2, 1, 4});
  CHECK(has_values(weights,
                   {0.166426, 0.180625, 0.329478, 0.323471, 0.138758, 0.202621, 0.35227, 0.306352, 0.498463,
                    0.260505, 0.126132, 0.114901, 0.370494, 0.216338, 0.231756, 0.181412},
                   1e-5));
  sum(square(output)).backward();
  CHECK(has_values(attention.bias_k.grad(), {-0.00316256, 0.0107637, 0.032322, 0.00913111}, 1e-5));
}

TEST_CASE("MultiheadAttention drops out only while training, and refuses misfits") {
  const nn::MultiheadAttention attention(4, 2, {.dropout = 1});
  const Tensor x = wave({3, 1, 4}, 0);
  CHECK(has_values(sum(attention(x, x, x).weights), {0}));
  attention.eval();
  CHECK(has_values(sum(attention(x, x, x).weights), {3}, 1e-6));
  CHECK_FALSE(attention(x, x, x, {.need_weights = false}).weights.defined());
  CHECK(refuses([] { nn::MultiheadAttention(6, 4); }, {"MultiheadAttention", "6 and 4"}));
  CHECK(refuses([&] { attention(x, x, ones({2, 1, 4})); }, {"MultiheadAttention", "[2, 1, 4]"}));
  CHECK(refuses([&] { attention(ones({3, 1, 5}), x, x); }, {"MultiheadAttention", "[5, 4, 4]"}));
  CHECK(refuses([&] { attention(x, x, x, {.attn_mask = ones({3, 2})}); }, {"attn_mask", "[3, 2]"}));
}

TEST_CASE("BatchNorm keeps PyTorch's running statistics") {
  const nn::BatchNorm1d moving(2);
  const nn::BatchNorm1d averaging(2, {.momentum = std::nullopt});
  for (int i = 0; i < 3; ++i) {
    const Tensor x = wave({3, 2, 2}, i) * 2 + 1;
    moving(x);
    averaging(x);
  }
  CHECK(has_values(moving.num_batches_tracked, {3}));
  CHECK(has_values(moving.running_mean, {0.363718, 0.334032}, 1e-5));
  CHECK(has_values(moving.running_var, {1.3597, 1.30375}, 1e-5));
  CHECK(has_values(averaging.running_mean, {1.32497, 1.25708}, 1e-5));
  CHECK(has_values(averaging.running_var, {2.24913, 2.20791}, 1e-5));
  moving.eval();
  CHECK(has_values(moving(wave({1, 2}, 5)), {-1.13428, -0.774828}, 1e-5));
  CHECK(refuses([&] { averaging(ones({1, 2})); }, {"more than one value"}));
  CHECK(has_values(averaging.num_batches_tracked + moving.num_batches_tracked, {6}));
}

TEST_CASE("norm modules have PyTorch's members, and call their ops") {
  CHECK(keys_of(nn::BatchNorm2d(3)) == "bias num_batches_tracked running_mean running_var weight ");
  CHECK(keys_of(nn::LayerNorm(3)) == "bias weight ");
  CHECK(keys_of(nn::LayerNorm(3, {.bias = false})) == "weight ");
  CHECK(keys_of(nn::RMSNorm(3)) == "weight ");
  const Tensor x = wave({2, 3, 2, 4}, 0);
  CHECK(same_bits(nn::LayerNorm({2, 4}, {.eps = 0.5})(x), layer_norm(x, {2, 4}, {}, {}, {.eps = 0.5})));
  CHECK(is_close(nn::RMSNorm(4)(x), x / sqrt(mean(square(x), -1, true))));
  CHECK(is_close(nn::Softmax(1)(x), exp(nn::LogSoftmax(1)(x))));
  const nn::BatchNorm2d untracked(3, {.affine = false, .track_running_stats = false});
  untracked.eval();
  CHECK(keys_of(untracked).empty());
  CHECK(has_values(mean(untracked(x), {0, 2, 3}), {0, 0, 0}, 1e-6));
  CHECK(refuses([&] { untracked(ones({2, 3})); }, {"BatchNorm2d", "4 dims"}));
  CHECK(refuses([&] { untracked(ones({2, 4, 1, 1})); }, {"BatchNorm2d", "3 channels"}));
}
