// What a loaded model does as a module. The operators' values are held against ONNX's own tests in CI.
#include <set>
#include <sstream>

#include "onnx/operators/operator.hpp"
#include "tests/onnx/graphs.hpp"
#include "tests/support/exported.hpp"

namespace spool::test {
namespace {

using onnx::Ints;
using NameSet = std::set<std::string>;

NameSet names_of(const std::vector<nn::NamedTensor>& tensors) {
  NameSet names;
  for (const nn::NamedTensor& each : tensors) names.insert(each.name);
  return names;
}

StateDict classifier_weights() {
  return {{"conv.weight", randn({4, 2, 3, 3})},
          {"norm.weight", randn({4})},
          {"norm.bias", randn({4})},
          {"norm.mean", randn({4})},
          {"norm.var", rand({4}) + 1},
          {"head.weight", randn({3, 4})},
          {"head.bias", randn({3})},
          {"rest", longs({-1})}};
}

/// Flattens as exporters do, with arithmetic on the shape.
onnx::Model classifier_with(const StateDict& weights) {
  return model_of({{"Conv", {"x", "conv.weight"}, {"a"}, {{"pads", Ints{1, 1, 1, 1}}}},
                   {"BatchNormalization", {"a", "norm.weight", "norm.bias", "norm.mean", "norm.var"}, {"b"}},
                   {"Relu", {"b"}, {"c"}},
                   {"GlobalAveragePool", {"c"}, {"d"}},
                   {"Shape", {"x"}, {"batch"}, {{"end", int64_t{1}}}},
                   {"Concat", {"batch", "rest"}, {"shape"}, {{"axis", int64_t{0}}}},
                   {"Reshape", {"d", "shape"}, {"features"}},
                   {"Gemm", {"features", "head.weight", "head.bias"}, {"y"}, {{"transB", int64_t{1}}}}},
                  weights);
}

Tensor typed_features(const StateDict& w, const Tensor& x, bool training) {
  const Tensor a = conv2d(x, w.at("conv.weight"), {}, {.padding = 1});
  const Tensor b =
      batch_norm(a, w.at("norm.mean"), w.at("norm.var"), w.at("norm.weight"), w.at("norm.bias"), {training});
  return mean(relu(b), {2, 3});
}

Tensor typed_classifier(const StateDict& w, const Tensor& x, bool training) {
  return linear(typed_features(w, x, training), w.at("head.weight"), w.at("head.bias"));
}

TEST_CASE("onnx: a loaded model trains as the same model typed in, at any batch size, and is saved so") {
  const StateDict weights = classifier_weights();
  const OnnxFile file(classifier_with(weights));
  const io::OnnxModel model = file.load();
  CHECK_FALSE(model.is_training());
  CHECK(names_of(model.named_buffers()) == NameSet{"norm.mean", "norm.var"});
  std::vector<Tensor> typed;
  for (const nn::NamedTensor& each : model.named_parameters())
    typed.push_back(weights.at(each.name).requires_grad_());
  REQUIRE(typed.size() == 5);

  optim::SGD sgd(model.parameters(), {.lr = 0.1}), typed_sgd(typed, {.lr = 0.1});
  const auto step = compile([&](const Tensor& x, const Tensor& labels) {
    sgd.zero_grad();
    cross_entropy(model(x), labels).backward();
    sgd.step();
  });
  model.train();
  for (const int64_t batch : {3, 5, 3}) {
    const Tensor x = randn({batch, 2, 6, 6}), labels = randint(0, 3, {batch});
    step(x, labels);
    typed_sgd.zero_grad();
    cross_entropy(typed_classifier(weights, x, true), labels).backward();
    typed_sgd.step();
  }
  model.eval();
  const Tensor x = randn({2, 2, 5, 7});
  CHECK(is_close(model(x), typed_classifier(weights, x, false), 1e-4));
  io::save_onnx(file.path, model);
  CHECK(same_bits(file.load()(x), model(x)));
  CHECK(files_in(file.folder.path()).size() == 1);
}

#ifndef _WIN32
TEST_CASE("onnx: a loaded model's training step is exported as C") {
  const io::OnnxModel model = OnnxFile(classifier_with(classifier_weights())).load();
  model.train();
  optim::SGD sgd(model.parameters(), {.lr = 0.1});
  const auto step = compile([&](const Tensor& x, const Tensor& labels) {
    sgd.zero_grad();
    Tensor loss = cross_entropy(model(x), labels);
    loss.backward();
    sgd.step();
    return loss;
  });
  const Tensor x = randn({3, 2, 6, 6}), labels = randint(0, 3, {3}), loss = zeros({});
  step.prepare(x, labels);
  Exported exported({{"train", step}});
  for (int times = 0; times < 3; ++times) {
    REQUIRE(exported.run("train", {x, labels, loss}) == 0);
    CHECK(is_close(loss, step(x, labels), 1e-4));
  }
}
#endif

TEST_CASE("onnx: a model can be cut, frozen and widened") {
  const StateDict weights = classifier_weights();
  const OnnxFile file(classifier_with(weights));
  const Tensor x = randn({2, 2, 4, 4});
  io::OnnxModel body = file.load({.outputs = {"features"}});
  CHECK(is_close(body(x), typed_features(weights, x, false)));
  body.freeze({"*"});
  body.unfreeze({"norm"});
  sum(body(x)).backward();
  CHECK(body.parameters().size() == 3);
  for (const nn::NamedTensor& each : body.named_parameters())
    CHECK(each.tensor.grad().defined() == each.name.starts_with("norm."));
  CHECK(refuses([&] { body.freeze({"head"}); }, {"head", "matches no parameter"}));
  CHECK(refuses([&] { file.load({.outputs = {"feature"}}); }, {"feature", "value_names()"}));

  body.to(DType::f64);
  CHECK(is_close(body(x.to(DType::f64)).to(DType::f32), typed_features(weights, x, false)));
  CHECK(refuses([&] { body(x); }, {"input", "f64", "f32"}));
  io::save_onnx(file.path, body);
  CHECK(is_close(file.load()(x), typed_classifier(weights, x, false)));
}

TEST_CASE("onnx: weights become parameters and constants do not, unless an option says so") {
  const OnnxFile file(
      model_of({{"MatMul", {"x", "w"}, {"a"}},
                {"Add", {"a", "one_bias"}, {"b"}},
                {"PRelu", {"b", "slope"}, {"c"}},
                {"Mul", {"c", "half"}, {"d"}},
                {"Mul", {"d", "kept"}, {"e"}},
                {"Add", {"e", "hidden"}, {"f"}},
                {"Reshape", {"f", "groups"}, {"g"}},
                {"InstanceNormalization", {"g", "unit", "nil"}, {"h"}},
                {"RNN", {"h", "input", "carry", "", "", "state"}, {"y"}, {{"hidden_size", int64_t{1}}}}},
               {{"w", randn({4, 4})},
                {"one_bias", zeros({1})},
                {"slope", floats({0.25})},
                {"half", full({}, 0.5)},
                {"kept", floats({1, 1, 0, 1})},
                {"hidden", floats({0, 0, 0, -1e9})},
                {"groups", longs({0, 2, 2})},
                {"unit", ones({2})},
                {"nil", zeros({2})},
                {"input", randn({1, 1, 2})},
                {"carry", randn({1, 1, 1})},
                {"state", zeros({1, 2, 1})}}));
  CHECK(names_of(file.load().named_parameters()) == NameSet{"w", "one_bias", "slope", "input", "carry"});
  CHECK(file.load().constants().size() == 7);
  CHECK(file.load()(randn({3, 4})).shape() == Shape{3, 1, 2, 1});
  const io::OnnxModel overruled = file.load({.parameters = {"half", "state"}, .constants = {"w", "*_bias"}});
  CHECK(names_of(overruled.named_parameters()) == NameSet{"half", "state", "slope", "input", "carry"});
  CHECK(refuses([&] { file.load({.parameters = {"groups"}}); }, {"groups", "floating"}));
}

TEST_CASE("onnx: tensors that an exporter merged for being equal train apart, and are saved apart") {
  onnx::Model merged =
      model_of({{"Identity", {"first.bias"}, {"second.bias"}},
                {"BatchNormalization", {"x", "unit", "first.bias", "first.bias", "unit"}, {"a"}},
                {"Add", {"a", "second.bias"}, {"y"}}},
               {{"unit", ones({2})}, {"first.bias", zeros({2})}});
  merged.producer = "pytorch";
  const OnnxFile file(merged);
  const io::OnnxModel model = file.load();
  CHECK(names_of(model.named_parameters()) == NameSet{"unit", "first.bias", "second.bias"});
  CHECK(model.named_buffers().size() == 2);
  {
    const NoGrad no_grad;
    for (const auto& [name, tensor] : model.state_dict()) add_(tensor, rand({2}));
  }
  const Tensor x = randn({3, 2});
  io::save_onnx(file.path, model);
  CHECK(same_bits(file.load()(x), model(x)));
}

TEST_CASE("onnx: the manual lists the operators") {
  const std::string page = read_bytes(source_path("docs/reference/onnx_operators.md"));
  std::istringstream lines(page.substr(page.find("| Elementwise")));
  NameSet listed, known;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    std::istringstream names(line.substr(line.find(" | ") + 3));
    for (std::string name; names >> name && name != "|";) listed.insert(name.substr(0, name.find(',')));
  }
  for (const auto& entry : onnx::all_operators()) {
    if (!entry.first.starts_with("spool.")) known.emplace(entry.first.substr(entry.first.rfind('.') + 1));
  }
  CHECK(listed == known);
}

TEST_CASE("onnx: Dropout follows the model's mode") {
  const io::OnnxModel model =
      OnnxFile(model_of({{"Dropout", {"x", "ratio"}, {"y"}}}, {{"ratio", full({}, 0.75)}})).load();
  const Tensor x = ones({1000});
  CHECK(same_bits(model(x), x));
  model.train();
  CHECK(max(model(x)).item<double>() == 4);
  CHECK(mean(model(x)).item<double>() == doctest::Approx(1).epsilon(0.15));
}

TEST_CASE("onnx: functions are inlined, and an If on a shape compiles") {
  const auto branch = [](const char* op) {
    return std::make_shared<onnx::Graph>(onnx::Graph{{}, {{"r"}}, {}, {{op, {"a"}, {"r"}}}});
  };
  onnx::Model model =
      model_of({{"Leaky", {"x"}, {"a"}, {{"slope", 0.5}}, "", "local", 1},
                {"Size", {"x"}, {"count"}},
                {"Greater", {"count", "two"}, {"is_long"}},
                {"If", {"is_long"}, {"y"}, {{"then_branch", branch("Neg")}, {"else_branch", branch("Abs")}}}},
               {{"two", longs({2}, {})}});
  model.functions[{"local", "Leaky"}].body = {
      {{"in"}}, {{"out"}}, {}, {{"LeakyRelu", {"in"}, {"out"}, {{"alpha", onnx::Reference{"slope"}}}}}};
  const io::OnnxModel loaded = OnnxFile(model).load();
  const auto run = compile([&](const Tensor& x) { return loaded(x); });
  CHECK(has_values(run(floats({-2, 4})), {1, 4}));
  CHECK(has_values(run(floats({-2, 4, 6})), {1, -4, -6}));
}

TEST_CASE("onnx: a fixed batch is enforced unless any_batch is asked for") {
  onnx::Model model = model_of({{"Reshape", {"x", "shape"}, {"y"}}}, {{"shape", longs({1, -1})}});
  model.graph.inputs[0].shape = model.graph.outputs[0].shape = {{1}, {3}};
  CHECK(refuses([&] { OnnxFile(model).load()(ones({2, 3})); }, {"[1, 3]", "[2, 3]", "any_batch"}));
  CHECK(refuses(
      [&] {
        OnnxFile(model).load({.any_batch = true})(ones({2, 3}));
      },
      {"does not allow any_batch"}));
  model.graph.nodes = {{"Neg", {"x"}, {"y"}}};
  CHECK(same_bits(OnnxFile(model).load({.any_batch = true})(ones({2, 3})), -ones({2, 3})));
}

TEST_CASE("onnx: a gradient passes through QuantizeLinear and DequantizeLinear") {
  const OnnxFile file(
      model_of({{"QuantizeLinear", {"x", "scale"}, {"q"}}, {"DequantizeLinear", {"q", "scale"}, {"y"}}},
               {{"scale", full({}, 0.5)}}));
  const Tensor x = floats({-3, 0.8F, 200}).requires_grad_(), y = file.load()(x);
  CHECK(has_values(y, {0, 1, 127.5}));
  CHECK(has_values(grad(sum(y), {x})[0], {0, 1, 0}));
}

}  // namespace
}  // namespace spool::test
