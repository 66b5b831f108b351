// Kinks, NaN, dtypes and in-place writes of the elementwise ops. Their plain values are in the op table.
#include <spool/core/settings.hpp>
#include <spool/nn/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

using T = const Tensor&;

/// With an upstream gradient of ones.
Tensor gradient(Tensor (*function)(T), const Tensor& at) {
  const Tensor x = at.clone().requires_grad_();
  const Tensor y = function(x);
  y.backward(ones_like(y));
  return x.grad();
}

TEST_CASE("pointwise: gradients at kinks are PyTorch's") {
  const Tensor x = floats({0, 3, 6, 1e9});
  CHECK(has_values(relu6(x), {0, 3, 6, 6}));
  CHECK(has_values(gradient([](T v) { return relu6(v); }, x), {0, 1, 0, 0}));
  CHECK(has_values(gradient([](T v) { return clamp(v, 0, 6); }, x), {1, 1, 1, 0}));
  CHECK(has_values(gradient([](T v) { return clamp(v, zeros({}), full({}, 6)); }, x), {1, 1, 1, 0}));
  CHECK(has_values(gradient(relu, x), {0, 1, 1, 1}));
  CHECK(has_values(gradient(abs, x), {0, 1, 1, 1}));
  CHECK(has_values(gradient([](T v) { return maximum(v, full({}, 3)); }, x), {0, 0.5, 1, 1}));
  CHECK(has_values(gradient([](T v) { return minimum(full({}, 3), v); }, x), {1, 0.5, 0, 0}));
  CHECK(has_values(gradient([](T v) { return leaky_relu(v, -0.5); }, floats({-2, 0, 3})), {-0.5, -0.5, 1}));
  CHECK(has_values(gradient([](T v) { return elu(v, 2); }, floats({0})), {2}));
  CHECK(has_values(gradient(hardswish, floats({-3, 3})), {0, 1}));
  CHECK(has_values(gradient([](T v) { return pow(v, floats({0, 2, 0})); }, floats({0, 0, 5})), {0, 0, 0}));
  CHECK(has_values(gradient([](T v) { return pow(0, v); }, floats({0, 2})), {0, 0}));
}

TEST_CASE("pointwise: a bound that a half dtype rounds inward still stops the gradient") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    CHECK(has_values(gradient([](T v) { return relu6(v, -0.1, 0.1); }, floats({-1, 0, 1}).to(dtype)),
                     {0, 1, 0}));
  }
}

TEST_CASE("pointwise: prelu's slopes lie along dim 1") {
  const Tensor x = full({1, 2, 2}, -1).requires_grad_();
  const Tensor slopes = floats({0.1F, 0.5F}).requires_grad_();
  prelu(x, slopes).backward(ones_like(x));
  CHECK(has_values(x.grad(), {0.1F, 0.1F, 0.5, 0.5}));
  CHECK(has_values(slopes.grad(), {-2, -2}));
}

TEST_CASE("pointwise: NaN survives in every lane and in the tail") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor one = ones({17}, dtype);
    for (int64_t place = 0; place < 17; ++place) {
      const Tensor expected = eq(arange(17), place);
      const Tensor x = masked_fill(-one, expected, NAN);
      for (const Tensor& y :
           {relu(x), relu6(x), leaky_relu(x), prelu(x, ones({1})), clamp(x, 0, 1), maximum(x, one),
            maximum(one, x), minimum(x, one), minimum(one, x), clamp(one, x, one)}) {
        CHECK(same_bits(isnan(y), expected));
      }
    }
  }
}

TEST_CASE("pointwise: NaN that is masked out does not leak") {
  const Tensor nan = floats({NAN});
  CHECK(has_values(relu_backward(floats({-1}), nan), {0}));
  CHECK(has_values(relu_backward(nan, floats({5})), {0}));
  const Tensor x = floats({7}).requires_grad_();
  for (const Tensor& y : {relu6(x), clamp_max(x, 1), where(x > 0, 1, x)}) y.backward(nan);
  CHECK(has_values(x.grad(), {0}));
  for (const Tensor& y : {(nan < 1), nan <= nan.detach(), (nan > 1), nan >= 1, eq(nan, nan), isfinite(nan),
                          isinf(nan), sign(nan)}) {
    CHECK(has_values(y, {0}));
  }
}

TEST_CASE("pointwise: no thread's share runs past the end") {
  const Tensor source = linspace(-1, 1, 200);
  const Tensor expected = relu(source);
  for (int workers = 1; workers <= 7; ++workers) {
    const ForcedWorkers forced(workers);
    for (int64_t length = 0; length <= 200; ++length) {
      const Tensor room = full({length + 32}, -9);
      relu_(slice(room, 0, 16, 16 + length).copy_(slice(source, 0, 0, length)));
      CHECK(same_bits(room, cat({full({16}, -9), slice(expected, 0, 0, length), full({16}, -9)})));
    }
  }
}

TEST_CASE("pointwise: a thread's share may start anywhere in rows of several blocks") {
  const Tensor rows = slice(reshape(arange(7 * 2600).to(DType::f32), {7, 2600}), 1, 0, 2500);
  const Tensor column = reshape(arange(7).to(DType::f32), {7, 1});
  const Tensor expected = rows.contiguous() + expand(column, rows.shape()).contiguous();
  for (int count = 1; count <= 7; ++count) {
    const ForcedWorkers workers(count);
    CHECK(same_bits(rows + column, expected));
  }
}

TEST_CASE("pointwise: dtypes promote as in PyTorch") {
  const Tensor ids = ones({2}, DType::i32);
  const Tensor flags = ones({2}, DType::boolean);
  const Tensor half = ones({2}, DType::f16);
  CHECK((ids + 1).dtype() == DType::i32);
  CHECK((ids + 1.0).dtype() == DType::f32);
  CHECK((ids / ids).dtype() == DType::f32);
  CHECK((ids * ones({}, DType::i64)).dtype() == DType::i32);
  CHECK((ids - ones({}, DType::f64)).dtype() == DType::f64);
  CHECK((flags * 2).dtype() == DType::i64);
  CHECK((half * 2.5).dtype() == DType::f16);
  CHECK((half + ones({2}, DType::bf16)).dtype() == DType::f32);
  CHECK(pow(ids, 2).dtype() == DType::i32);
  CHECK(pow(half, 0.3).dtype() == DType::f16);
  CHECK(clamp(ids, 0, 0.5).dtype() == DType::f32);
  CHECK(where(flags, 1, 0).dtype() == DType::i64);
  CHECK(where(flags, 1, 0.5).dtype() == DType::f32);
  CHECK(masked_fill(ids, flags, 2.0).dtype() == DType::i32);
  CHECK(same_bits(flags + flags, flags));
  CHECK(has_values(half * 1e5 * 0, {NAN, NAN}));
  CHECK(has_values(half * 0.125 * 1e5, {12496, 12496}));
  CHECK(refuses([&] { flags - flags; }, {"sub", "logical_xor"}));
  CHECK(refuses([&] { -flags; }, {"neg", "logical_not"}));
  CHECK(refuses([&] { gelu(ids); }, {"gelu", "i32"}));
}

TEST_CASE("pointwise: integers are exact, wrap around and never trap") {
  CHECK(
      same_bits(longs({(int64_t{1} << 60) + 1, INT64_MAX}) + 1, longs({(int64_t{1} << 60) + 2, INT64_MIN})));
  const Tensor a = longs({7, -7, 7, -7, 5, INT64_MIN});
  const Tensor b = longs({2, 2, -2, -2, 0, -1});
  CHECK(same_bits(floor_divide(a, b), longs({3, -4, -4, 3, 0, INT64_MIN})));
  CHECK(same_bits(remainder(a, b), longs({1, 1, -1, -1, 0, 0})));
  CHECK(has_values(floor_divide(floats({7, -7, 1, 1}), floats({-2, 2, 0, 0.1F})), {-4, -4, HUGE_VAL, 9}));
  CHECK(has_values(remainder(floats({7, -7, 1}), floats({-2, 2, 0})), {-1, 1, NAN}));
  CHECK(has_values(pow(longs({3, 0, 2, -1, 1}), longs({4, 0, -1, -3, -2})), {81, 1, 0, -1, 1}));
  CHECK(refuses([&] { pow(a, -1); }, {"pow", "-1"}));
  const Tensor bytes = full({1}, 200, DType::u8);
  CHECK(has_values(bytes + 300, {244}));
  CHECK(has_values(bytes > 300, {0}));
  CHECK(has_values(bytes > -1, {1}));
  CHECK(refuses([&] { clamp(bytes, 0, 300); }, {"clamp", "300", "u8"}));
}

TEST_CASE("pointwise: a number gives the bits that a tensor of it gives") {
  const Tensor x = floats({0, -0.0F, 1e-45F, 0.1F, -3, 3e38F, INFINITY});
  for (const double number : {0.0, -0.0, 0.1, 3.0, -4.0, 0x1p-140}) {
    const Tensor operand = full({}, number);
    const auto defined = [](const Tensor& y) { return masked_fill(y, isnan(y), 99); };
    CHECK(same_bits(x + number, x + operand));
    CHECK(same_bits(x - number, x - operand));
    CHECK(same_bits(number - x, operand - x));
    CHECK(same_bits(defined(x * number), defined(x * operand)));
    CHECK(same_bits(defined(x / number), defined(x / operand)));
  }
  CHECK(same_bits(lerp(floats({1e8}), floats({0.1F}), 1), floats({0.1F})));
}

TEST_CASE("pointwise: in-place forms write through views, and convert") {
  const Tensor x = floats({1, 2, 3, 4}, {2, 2});
  select(x, 1, 0) *= 10;
  x += transpose(x, 0, 1);
  CHECK(has_values(x, {20, 32, 32, 8}));
  sub_(x, longs({1, 2}), 4);
  x /= tensor({2.0, 4.0});
  CHECK(has_values(x, {8, 6, 14, 0}));
  CHECK(has_values(lerp_(x, zeros({}), 0.5), {4, 3, 7, 0}));
  CHECK(has_values(clamp_(x, 1, 5), {4, 3, 5, 1}));
  CHECK(has_values(masked_fill_(x, x > 3, -2), {-2, 3, -2, 1}));
  CHECK(has_values(prelu_(x, floats({0.5, 9})), {-1, 3, -1, 1}));
  CHECK(same_bits(relu_(floats({-1, 2}).to(DType::bf16)), floats({0, 2}).to(DType::bf16)));
  CHECK(same_bits(relu6_(longs({-1, 9}) += 1), longs({0, 6})));
}

TEST_CASE("pointwise: a refused write changes nothing") {
  const Tensor x = floats({1, 2});
  const Tensor ids = longs({1, 2});
  CHECK(refuses([&] { x += ones({3, 2}); }, {"add", "[3, 2]", "[2]"}));
  CHECK(refuses([&] { ids *= 0.5; }, {"mul_", "f32", "i64"}));
  CHECK(refuses([&] { ids /= 2; }, {"div_", "i64"}));
  CHECK(refuses([&] { relu6_(x, 3, 2); }, {"relu6_", "3 to 2"}));
  CHECK(refuses([&] { x -= Tensor(); }, {"sub_", "undefined"}));
  x.requires_grad_();
  CHECK(refuses([&] { x -= 1; }, {"sub_", "leaf"}));
  CHECK(has_values(x, {1, 2}));
  CHECK(has_values(ids, {1, 2}));
  const NoGrad guard;
  CHECK(has_values(x -= 1, {0, 1}));
}

TEST_CASE("pointwise: a write into a saved result is an error") {
  const Tensor y = exp(ones({2}).requires_grad_());
  y += 1;
  CHECK(refuses([&] { y.backward(ones({2})); }, {"exp"}));
}

TEST_CASE("pointwise: what keeps zeros stays sparse, and the rest is refused") {
  const Tensor dense = floats({0, -2, 0, 7, 0, 0.5}, {2, 3});
  const std::vector<Tensor (*)(T)> keeping{relu,
                                           neg,
                                           abs,
                                           tanh,
                                           silu,
                                           hardswish,
                                           square,
                                           ceil,
                                           [](T x) { return relu6(x); },
                                           [](T x) { return leaky_relu(x); },
                                           [](T x) { return gelu(x); },
                                           [](T x) { return x * 3; },
                                           [](T x) { return x / 3; },
                                           [](T x) { return x + x; },
                                           [](T x) { return x.clone() *= 3; },
                                           [](T x) {
                                             return prelu(x, floats({1, 2, 3}));
                                           }};
  for (const auto function : keeping) {
    const Tensor y = function(dense.to_sparse());
    CHECK(y.is_sparse());
    CHECK(is_close(y.to_dense(), function(dense), 0));
  }
  CHECK(same_bits(ones({2, 3}) -= dense.to_sparse(), 1 - dense));
  for (const auto function : std::vector<Tensor (*)(T)>{exp, relu_, logsigmoid, [](T x) { return x + 1; },
                                                        [](T x) { return relu6(x, 1, 2); }}) {
    CHECK(refuses([&] { function(dense.to_sparse()); }, {"to_dense()"}));
  }
}

TEST_CASE("pointwise: layers pass their settings on") {
  const Tensor x = floats({-2, 0.5, 9, -1}, {2, 2});
  CHECK(same_bits(nn::ReLU()(x), relu(x)));
  CHECK(same_bits(nn::LeakyReLU(0.2)(x), leaky_relu(x, 0.2)));
  CHECK(same_bits(nn::ReLU6()(x), relu6(x)));
  CHECK(same_bits(nn::Hardtanh(-1.5, 2)(x), hardtanh(x, -1.5, 2)));
  CHECK(same_bits(nn::GELU("tanh")(x), gelu(x, "tanh")));
  CHECK(same_bits(nn::ELU(2)(x), elu(x, 2)));
  CHECK(same_bits(nn::Softplus(2, 3)(x), softplus(x, 2, 3)));
  const nn::PReLU layer(2);
  CHECK(has_values(layer(x), {-0.5, 0.5, 9, -0.25}));
  CHECK(layer.state_dict().at("weight").shape() == Shape{2});
  CHECK(refuses([&] { gelu(x, "fast"); }, {"gelu", "fast"}));
}

}  // namespace
}  // namespace spool::test
