#include <spool/spool.hpp>

#include <cmath>
#include <map>
#include <sstream>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

using nn::Sequential;

/// How many steps of each op the model prints, as in "2 int8_add, 1 quantize_by".
std::string steps_in(const nn::QuantizedGraph& model) {
  std::map<std::string, int> counts;
  std::istringstream lines(model.settings());
  for (std::string name, arrow, dtype; lines >> name >> arrow >> dtype;) ++counts[name];
  std::string text;
  for (const auto& [name, count] : counts)
    text += (text.empty() ? "" : ", ") + std::to_string(count) + " " + name;
  return text;
}

double relative_error(const Tensor& got, const Tensor& right) {
  REQUIRE(got.shape() == right.shape());
  return std::sqrt((sum((got - right) * (got - right)) / sum(right * right)).item<double>());
}

template <class... Arguments>
nn::QuantizedGraph quantized_quietly(const Arguments&... arguments) {
  std::optional<nn::QuantizedGraph> small;
  warnings_of([&] { small = nn::quantize_graph(arguments...); });
  return small.value();  // NOLINT(bugprone-unchecked-optional-access)
}

template <class Norm>
Norm with_statistics(int64_t channels) {
  Norm norm(channels);
  const NoGrad no_grad;
  norm.running_mean.copy_(randn({channels}) / 4), norm.running_var.copy_(rand({channels}) + 0.5);
  norm.weight.copy_(randn({channels})), norm.bias.copy_(randn({channels}) / 4);
  norm.eval();
  return norm;
}

struct GraphCase {
  std::string name;
  std::function<Tensor(const Tensor&)> model;  ///< Of [batch, 4, 6, 6].
  std::string steps;                           ///< With integers alone, unless some stay f32.
  std::vector<std::string> f32_ops = {};
};

std::vector<GraphCase> graph_cases() {
  manual_seed(1);
  const nn::Conv2d a(4, 4, 3, {.padding = 1}), b(4, 4, 1), wide(8, 4, 3),
      even(4, 4, 2, {.padding = same_padding});
  const nn::Conv1d line(4, 4, 3);
  const nn::Linear dense(4, 5);
  const auto norm = with_statistics<nn::BatchNorm2d>(4);
  const auto line_norm = with_statistics<nn::BatchNorm1d>(4);
  const Tensor by_channel = randn({4, 1, 1}), matrix = randn({6, 5}), shift = randn({5});
  // As QuantizeLinear and DequantizeLinear with u8 codes.
  const auto rounded = [](const Tensor& x, double scale, int zero) {
    return (clamp(round(x / scale) + zero, 0, 255).to(DType::u8).to(DType::f32) - zero) * scale;
  };
  using X = const Tensor&;
  return {
      {"residual",
       [=](X x) {
         return dense(mean(relu(norm(b(relu(a(x)))) + x), {2, 3}));
       },
       "1 int8_add, 1 int8_avg_pool2d, 2 int8_fixed_conv2d, 1 int8_fixed_linear"},
      {"in place", [=](X x) { return relu_(sub_(a(x), b(x))); }, "1 int8_add, 2 int8_fixed_conv2d"},
      {"pools",
       [=](X x) {
         return adaptive_avg_pool2d(avg_pool2d(relu(max_pool2d(a(x), 2, {.stride = 1})), 2, {1, 1}), 4);
       },
       "2 int8_avg_pool2d, 1 int8_fixed_conv2d, 1 int8_max_pool2d"},
      {"cat",
       [=](X x) {
         return wide(cat({relu(a(x)), x}, 1));
       },
       "1 cat, 2 int8_fixed_conv2d, 1 map_codes"},
      {"zeros before a convolution",
       [=](X x) {
         return a(pad(b(pad(x, {2, 0})), {0, 1, -1, 2}));
       },
       "2 int8_fixed_conv2d"},
      {"other padding",
       [=](X x) {
         return max_pool2d(
             pad(pad(a(x), {1, 1, 2, 0}, {.mode = PadMode::reflect}), {0, 1}, {.value = -INFINITY}), 2);
       },
       "1 gather, 1 int8_fixed_conv2d, 1 int8_max_pool2d, 1 pad"},
      {"padding with a value",
       [=](X x) {
         return a(pad(x, {1, 1}, {.value = 5}));
       },
       "1 int8_fixed_conv2d, 1 pad"},
      {"folding through views",
       [=](X x) { return prelu(line_norm(line(flatten(relu6(norm(even(x))), 2))), flatten(by_channel)); },
       "2 int8_fixed_conv2d"},
      {"matmul and a bias", [=](X x) { return leaky_relu(1 - (matmul(x, matrix) + shift) / 3, -2); },
       "1 int8_fixed_linear"},
      {"channels last",
       [=](X x) {
         return dense(mean(permute(a(x) * by_channel, {0, 2, 3, 1}), {1, 2}));
       },
       "1 int8_avg_pool2d, 1 int8_fixed_conv2d, 1 int8_fixed_linear"},
      {"a norm by itself", [=](X x) { return line_norm(amax(relu(a(relu(norm(x)))), {3})); },
       "1 amax, 3 int8_fixed_conv2d"},
      {"functions",
       [=](X x) {
         const Tensor y = a(x);
         return hardswish(b(y * sigmoid(y) + 1));
       },
       "2 int8_fixed_conv2d, 2 map_codes"},
      {"a branch that is always 0", [=](X x) { return a(x) * 0 + b(x); }, "1 int8_add, 2 int8_fixed_conv2d"},
      {"a channel that is always off",
       [=](X x) {
         return relu(b(x) * floats({1, 300, 1, 1}, {4, 1, 1}) - floats({0, 1e4, 0, 0}, {4, 1, 1}));
       },
       "1 int8_fixed_conv2d"},
      {"roundings",
       [=](X x) { return rounded(max_pool2d(rounded(relu(a(rounded(x, 0.03, 120))), 0.01, 0), 2), 0.01, 0); },
       "1 int8_fixed_conv2d, 1 int8_max_pool2d"},
      {"softmax",
       [=](X x) { return b(softmax(a(x), 1)); },
       "2 int8_conv2d, 2 quantize_by, 1 softmax",
       {"softmax"}},
      {"a steep function",
       [=](X x) { return b(log(abs(a(x)) + 0.5)); },
       "1 abs, 1 affine, 2 int8_conv2d, 1 log, 2 quantize_by",
       {"abs", "affine", "log"}},
      {"a write through a view",
       [=](X x) {
         const Tensor y = a(x), stale = slice(y, 1, 0, 2);
         mul_(slice(y, 1, 1, 3), 2);
         return stale;
       },
       "1 affine, 1 int8_conv2d, 1 quantize_by, 1 slice",
       {"affine", "copy_"}},
  };
}

TEST_CASE("quantize_graph: each kind of model follows the f32 one at any batch, compiled and loaded too") {
  const NoGrad no_grad;
  for (const GraphCase& each : graph_cases()) {
    INFO(each.name);
    const nn::Lambda model(each.model);
    const Tensor samples = randn({16, 4, 6, 6});
    const nn::QuantizedGraph mixed = quantized_quietly(model, samples);
    const nn::QuantizeGraphOptions options{.integer_only = each.f32_ops.empty()};
    const nn::QuantizedGraph small = quantized_quietly(model, samples, options);
    CHECK(steps_in(small) == each.steps);
    CHECK(small.f32_ops() == each.f32_ops);
    const auto given = [&](const Tensor& x) {
      return options.integer_only ? quantize(x, small.input_quantization()).codes() : x;
    };
    const Tensor all = small(given(samples));
    CHECK(relative_error(options.integer_only ? dequantize(QTensor(all, small.output_quantization())) : all,
                         model(samples)) < 0.04);
    CHECK(relative_error(mixed(samples), model(samples)) < 0.04);

    const nn::QuantizedGraph blank = quantized_quietly(model, zeros({1, 4, 6, 6}), options);
    const auto step = compile([&](const Tensor& x) { return blank(x); });
    step(given(samples));
    blank.load_state_dict(small.clone().state_dict());
    for (const int64_t batch : {16, 5, 1}) {
      const Tensor x = given(slice(samples, 0, 0, batch));
      CHECK(same_bits(small(x), slice(all, 0, 0, batch)));
      CHECK(same_bits(step(x), small(x)));
    }
  }
}

TEST_CASE("quantize_graph: what stays f32 is warned of, or refused by name") {
  const Sequential model(nn::Linear(4, 8), nn::LayerNorm(8), nn::Linear(8, 3));
  const Tensor x = randn({8, 4});
  CHECK(warns([&] { nn::quantize_graph(model, x); }, {"layer_norm", "stays f32"}));
  CHECK(
      refuses([&] { nn::quantize_graph(model, x, {.integer_only = true}); }, {"integer_only", "layer_norm"}));
  CHECK(quantized_quietly(model, x, nn::QuantizeGraphOptions{.keep = {"2"}}).f32_ops() ==
        std::vector<std::string>{"layer_norm", "matmul"});
  CHECK(model.is_training());
  const nn::Lambda second([w = floats({0, 1}, {1, 2})](const Tensor& in) { return linear(in, w); });
  CHECK(warns(
      [&] {
        nn::quantize_graph(second, floats({1000, 1, 0, -1}, {2, 2}));
      },
      {"output 0 is off by 100%"}));
}

TEST_CASE("quantize_graph: the grids of a model that was trained with rounding stay") {
  manual_seed(1);
  const Tensor x = randn({32, 6});
  const Sequential rounding = nn::fake_quantize(Sequential(nn::Linear(6, 8), nn::ReLU(), nn::Linear(8, 3)));
  nn::calibrate(rounding, x);
  const nn::QuantizedGraph small = nn::quantize_graph(rounding, x / 2);
  CHECK(steps_in(small) == "1 int8_fixed_linear, 1 int8_linear, 1 quantize_by");
  CHECK(relative_error(small(x), nn::quantize(rounding)(x)) < 0.002);
}

struct TwoWays : nn::Layer<TwoWays> {
  nn::Linear left{4, 6}, right{3, 6};
  nn::Embedding table{9, 3};
  std::tuple<Tensor, Tensor> forward(const Tensor& x, const Tensor& ids) const {
    const Tensor y = left(x) + right(table(ids));
    return {y, argmax(y, 1)};
  }
  void members(nn::Members& m) override {
    m.child("left", left), m.child("right", right), m.child("table", table);
  }
};

TEST_CASE("quantize_graph: a model may have several inputs and outputs") {
  manual_seed(1);
  const TwoWays model;
  const Tensor x = randn({20, 4}), ids = randint(0, 9, {20});
  const auto small =
      quantized_quietly(model, std::vector{x, ids}, nn::QuantizeGraphOptions{.int8_outputs = true});
  const std::vector<Tensor> results = small.run({x, ids});
  CHECK(relative_error(dequantize(QTensor(results[0], small.output_quantization())),
                       std::get<0>(model(x, ids)).detach()) < 0.03);
  CHECK(same_bits(results[1], argmax(results[0].to(DType::f32), 1)));
  CHECK(refuses([&] { small.run({x, ids + 9}); }, {"out of range"}));
  CHECK(refuses([&] { small.run({x, slice(ids, 0, 0, 1)}); }, {"input 1 must be i64 [20], got i64 [1]"}));
  CHECK(refuses([&] { small.run({x}); }, {"takes 2 inputs"}));
  CHECK(refuses([&] { small(x); }, {"2 outputs"}));
  CHECK(refuses([&] { small.input_quantization(); }, {"no int8 input 0"}));
  CHECK(refuses([&] { nn::quantize_graph(model, {x, x, x}); }, {"TwoWays", "3 tensors"}));
}

TEST_CASE("quantize_graph: a batch for which the model takes other steps is refused") {
  manual_seed(1);
  const NoGrad no_grad;
  const nn::Linear dense(4, 4);
  const Tensor x = randn({6, 4}), one = slice(x, 0, 0, 1);
  using Model = std::function<Tensor(const Tensor&)>;
  for (const Model& function :
       {Model([&](const Tensor& in) { return dense(in) / in.size(0); }),
        Model([&](const Tensor& in) { return in.size(0) > 500 ? in : dense(in); }),
        Model([&](const Tensor& in) { return dense(in + unsqueeze(arange(in.size(0)), 1)); }),
        Model([&](const Tensor& in) { return squeeze(dense(in)); })}) {
    const nn::Lambda model(function);
    const nn::QuantizedGraph small = quantized_quietly(model, x);
    CHECK(relative_error(small(x), model(x)) < 0.03);
    CHECK(refuses([&] { small(one); }, {"batch_size"}));
    CHECK(relative_error(quantized_quietly(model, x, nn::QuantizeGraphOptions{.batch_size = 1})(one),
                         model(one)) < 0.03);
  }
  const nn::Lambda single([&](const Tensor& in) { return dense(reshape(in, {1, 4})); });
  const Tensor last = slice(x, 0, 5, 6) * 3;
  const nn::QuantizedGraph small = nn::quantize_graph(single, cat({x, last}));
  CHECK(relative_error(small(last), single(last)) < 0.03);
  CHECK(refuses([&] { small(x); }, {"must be f32 [1, 4], got f32 [6, 4]"}));
  CHECK(nn::quantize_graph(dense, x)(zeros({0, 4})).shape() == Shape{0, 4});
}

TEST_CASE("quantize_graph: the layers that learn stay parameters, eagerly and compiled") {
  manual_seed(1);
  const Sequential model(nn::Linear(6, 32), nn::ReLU(), nn::Linear(32, 8), nn::Tanh(), nn::Linear(8, 2));
  const Tensor x = randn({64, 6}), labels = (select(x, 1, 0) > 0).to(DType::i64), before = model(x).detach();
  std::optional<nn::QuantizedGraph> made;
  CHECK(warnings_of([&] { made = nn::quantize_graph(model, x, {.learn = {"2", "4.bias"}}); }).empty());
  const nn::QuantizedGraph small = made.value(),
                           twin = small.clone();  // NOLINT(bugprone-unchecked-optional-access)
  CHECK(small.named_parameters().size() == 3);
  CHECK(small.state_dict().contains("2.weight"));
  const auto trainer = [&](const nn::Module& net, const std::vector<Tensor>& parameters) {
    return [&, sgd = optim::SGD(parameters, {.lr = 0.3})](const Tensor& in) mutable {
      sgd.zero_grad();
      Tensor loss = cross_entropy(net(in), labels);
      loss.backward();
      sgd.step();
      return loss;
    };
  };
  const Sequential reference = model.clone();
  const std::vector<Tensor> all = reference.parameters();
  auto eager = trainer(small, small.parameters());
  auto in_f32 = trainer(reference, {all[2], all[3], all[5]});
  const auto compiled = compile(trainer(twin, twin.parameters()));
  for (int i = 0; i < 60; ++i) {
    const Tensor loss = eager(x);
    CHECK(is_close(compiled(x), loss, 1e-4));
    CHECK(is_close(loss, in_f32(x), 0.005));
  }
  CHECK(eager(x).item<double>() < 0.8 * cross_entropy(before, labels).item<double>());
  CHECK(same_bits(model(x), before));
}

TEST_CASE("quantize_graph: misuse is refused") {
  const Sequential model(nn::Linear(4, 3));
  const Tensor x = randn({5, 4}), count = zeros({});
  const auto refuses_function = [&](const std::function<Tensor(const Tensor&)>& function,
                                    const std::string& part) {
    return refuses([&] { nn::quantize_graph(nn::Lambda(function), x); }, {part});
  };
  CHECK(refuses_function([](const Tensor& in) { return relu(in); }, "no convolution or product"));
  CHECK(refuses_function([&](const Tensor& in) { return model(in + randn({4})); }, "random numbers"));
  CHECK(refuses_function([&](const Tensor& in) { return model(in + add_(count, 1)); }, "changes its state"));
  CHECK(refuses_function([&](const Tensor& in) { return linear(in, full({2, 4}, NAN)); }, "NaN"));
  CHECK(refuses([&] { nn::quantize_graph(model, x / 0); }, {"the samples must be finite"}));
  CHECK(refuses([&] { nn::quantize_graph(model, zeros({0, 4})); }, {"needs samples"}));
  CHECK(refuses([&] { nn::quantize_graph(model, randn({5, 3})); }, {"linear", "[5, 3]"}));
  CHECK(refuses([&] { nn::quantize_graph(model, x, {.keep = {"head"}}); }, {"keep", "\"head\""}));
  CHECK(refuses([&] { nn::quantize_graph(model, x, {.batch_size = 6}); }, {"batch_size", "5 samples"}));
  nn::QuantizedGraph small = nn::quantize_graph(model, x);
  CHECK(refuses([&] { small(randn({5, 2, 4})); }, {"must be f32 [5, 4], got f32 [5, 2, 4]"}));
  CHECK(refuses([&] { small(x.clone().requires_grad_()); }, {"no gradient"}));
  CHECK(refuses([&] { small.to(DType::f64)(x); }, {"must stay f32"}));
}

}  // namespace
}  // namespace spool::test
