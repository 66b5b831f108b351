// Ops that a file spells in small operators. export_onnx does the spelling, and the function is the
// reference.
#include <spool/onnx.hpp>
#include <spool/spool.hpp>

#include <cfloat>
#include <numbers>
#include <set>

#include "compiler/internal/step.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

struct Spelling {
  const char* op;  ///< With a "!" in front if it only looks like that op.
  Shape shape;
  std::function<Tensor(const Tensor&)> function;
};

std::set<std::string> ops_recorded_for(const io::OnnxModel& model, const Tensor& x) {
  const auto step = compile([&](const Tensor& input) { return model(input); });
  step.prepare(x);
  std::set<std::string> names;
  for (const auto& operation : detail::Step::of(step).last_plan("test").recording().graph.operations) {
    const bool has_bias = operation.inputs.size() == 3 && operation.inputs[2] != 0;
    names.insert(operation.op->name);
    if (has_bias) names.insert(operation.op->name + std::string(" with bias"));
  }
  return names;
}

std::vector<Spelling> spellings(const Tensor& weight, const Tensor& bias) {
  using X = const Tensor&;
  using std::numbers::sqrt2;
  const auto normed = [](X x, const DimList& dims, const DimList& spread_dims) {
    const Tensor deviation = x - mean(x, dims, true);
    return deviation / sqrt(mean(square(deviation), spread_dims, true) + 1e-3);
  };
  const auto scores = [](X x) { return matmul(x * 0.7, transpose(sin(x), -2, -1)) / 3; };
  const auto attended = [](X weights, X x) { return matmul(weights, cos(x)); };
  // The first query sees no key.
  const Tensor seen = tril(ones({64, 64}), -1) > 0, never = where(seen, 0, -HUGE_VAL);
  const Tensor hardly = where(seen, 0, -FLT_MAX), wide = randn({2, 1, 64, 64}), column = randn({8, 1});
  const Shape rows{2, 8, 8}, heads{2, 64, 8};
  return {
      {"gelu", rows, [](X x) { return x * (erf(x / sqrt2) + 1) * 0.5; }},
      {"gelu", rows, [](X x) { return (x * 0.5) * (erf(x * (1 / sqrt2)) + 1); }},
      {"!gelu", rows, [](X x) { return x * (erf(x / 1.414) + 1) * 0.5; }},
      {"!gelu", rows, [](X x) { return sin(x) * (erf(x / sqrt2) + 1) * 0.5; }},
      {"gelu_tanh", rows,
       [](X x) { return x * (0.5 * (tanh(0.7978845608 * (x + 0.044715 * pow(x, 3))) + 1)); }},
      {"!gelu_tanh", rows,
       [](X x) { return x * (0.5 * (tanh(0.7978845608 * (x + 0.044715 * pow(x, 2))) + 1)); }},
      {"silu", rows, [](X x) { return sigmoid(x) * x; }},
      {"hardswish", rows, [](X x) { return x * relu6(x + 3) / 6; }},
      {"matmul with bias", rows, [=](X x) { return bias + matmul(x, weight); }},
      {"matmul with bias", rows, [=](X x) { return linear(x, weight, bias); }},
      {"!matmul with bias", rows, [=](X x) { return matmul(x, weight) + column; }},
      {"layer_norm with bias", rows, [=](X x) { return normed(x, -1, -1) * bias + bias; }},
      {"layer_norm with bias", rows,
       [=](X x) {
         return normed(x, {1, 2}, {1, 2}) * weight + weight;
       }},
      {"layer_norm", rows, [=](X x) { return normed(x, -1, -1) * column + bias; }},
      {"layer_norm", rows, [=](X x) { return normed(x, 1, 2); }},
      {"layer_norm", rows, [=](X x) { return rms_norm(x, bias, {1e-3}); }},
      {"!layer_norm", rows, [=](X x) { return normed(x, 1, 1) * bias + bias; }},
      {"attention", rows, [=](X x) { return attended(softmax(scores(x) + weight, -1), x); }},
      {"blocked_attention", heads, [=](X x) { return attended(softmax(scores(x), -1), x); }},
      {"blocked_attention", heads, [=](X x) { return attended(softmax(scores(x) + hardly, -1), x); }},
      {"blocked_attention", heads, [=](X x) { return attended(softmax(never + scores(x), -1), x).detach(); }},
      {"blocked_attention", heads,
       [=](X x) {
         return attended(softmax(masked_fill(scores(x), transpose(seen, 0, 1), -HUGE_VAL), -1), x);
       }},
      {"blocked_attention", heads,
       [=](X x) {
         const Tensor weights = softmax(scores(x) + never, -1);
         return attended(where(isnan(weights), 0, weights), x).detach();
       }},
      {"blocked_attention", heads,
       [=](X x) { return scaled_dot_product_attention(x, sin(x), cos(x), {seen}); }},
      {"!blocked_attention", heads, [=](X x) { return attended(softmax(scores(x), 1), x); }},
      {"!blocked_attention", heads, [=](X x) { return attended(softmax(scores(x) + wide, -1), x); }}};
}

TEST_CASE("onnx: ops in small operators are recognised, with the same values and gradients") {
  const ScratchFolder folder;
  const std::string path = folder / "spelled.onnx";
  const StateDict weights{{"weight", randn({8, 8}).requires_grad_()}, {"bias", randn({8}).requires_grad_()}};
  int place = 0;
  for (const Spelling& spelling : spellings(weights.at("weight"), weights.at("bias"))) {
    INFO("spelling ", place, " of ", std::string(spelling.op));
    ++place;
    const Tensor x = (randn(spelling.shape) * 2).requires_grad_();
    io::export_onnx(path, spelling.function, {x}, {.state = weights});
    const io::OnnxModel model = io::load_onnx(path);
    const bool is_meant = spelling.op[0] != '!';
    CHECK(ops_recorded_for(model, x).contains(spelling.op + (is_meant ? 0 : 1)) == is_meant);
    const Tensor actual = model(x), expected = spelling.function(x);
    CHECK(is_close(actual, expected, 2e-5));
    if (!expected.requires_grad()) continue;

    std::vector<Tensor> own{x}, original{x};
    for (const auto& [name, weight] : model.named_parameters())
      own.push_back(weight), original.push_back(weights.at(name));
    const auto gradients = grad(sum(sin(actual)), own), wanted = grad(sum(sin(expected)), original);
    for (size_t i = 0; i < own.size(); ++i) CHECK(is_close(gradients[i], wanted[i], 2e-4));
  }
}

TEST_CASE("onnx: each value inside a recognised op can still be an output") {
  const ScratchFolder folder;
  const std::string path = folder / "block.onnx";
  const nn::Linear layer(4, 4);
  const auto block = [&](const Tensor& x) {
    const Tensor h = rms_norm(silu(layer(x)), layer.bias);
    return scaled_dot_product_attention(h, h, h);
  };
  const Tensor x = randn({2, 3, 4});
  io::export_onnx(path, block, {x});
  for (const std::string& name : io::load_onnx(path).value_names()) {
    INFO(name);
    const std::vector<Tensor> both = io::load_onnx(path, {.outputs = {name, "output"}}).run({x});
    CHECK(is_close(both[0], io::load_onnx(path, {.outputs = {name}})(x)));
    CHECK(is_close(both[1], block(x)));
  }
}

}  // namespace
}  // namespace spool::test
