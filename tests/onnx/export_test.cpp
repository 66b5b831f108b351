// What export_onnx writes, read back by load_onnx. If SPOOL_ONNX_EXPORTS names a folder, the files stay there
// with their inputs and outputs, for peers/exports.py to put through ONNX's checker and runtime.
#include <fmt/format.h>

#include <spool/io.hpp>
#include <spool/onnx.hpp>
#include <spool/spool.hpp>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"
#include "tests/table/driver.hpp"

namespace spool::test {
namespace {

using io::export_onnx;
using OfTensors = std::function<Tensors(const Tensors&)>;

/// The file gives `expected` for `inputs`.
void check_file(const std::string& path, const std::string& title, const Tensors& inputs,
                const Tensors& expected) {
  const io::OnnxModel model = io::load_onnx(path);
  const Tensors actual = model.run(inputs);
  REQUIRE(actual.size() == expected.size());
  StateDict kept;
  for (size_t i = 0; i < actual.size(); ++i) {
    CHECK(actual[i].dtype() == expected[i].dtype());
    CHECK(is_close(actual[i], expected[i], size_of(actual[i].dtype()) == 2 ? 1e-2 : 2e-5));
    kept[model.output_names()[i]] = expected[i];
  }
  const char* folder = std::getenv("SPOOL_ONNX_EXPORTS");
  if (folder == nullptr) return;
  static int count = 0;
  const std::string stem = fmt::format("{}/{}", folder, count++);
  for (size_t i = 0; i < inputs.size(); ++i) kept[model.input_names()[i]] = inputs[i];
  std::filesystem::copy_file(path, stem + ".onnx", std::filesystem::copy_options::overwrite_existing);
  io::save_safetensors(stem + ".safetensors", kept, {{"title", title}});
}

/// The message, if `action` throws.
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

/// Random numbers, sparse tensors, bags, nonzero, int8 layers, linear algebra, and a few rarities.
bool onnx_may_lack(const std::string& error) {
  const auto is_named = [&](const char* part) { return error.find(part) != std::string::npos; };
  return is_named("export_onnx: ") &&
         std::ranges::any_of(
             std::array{"random", "sparse", "csr", "sliced", "dense", "bag", "nonzero", "int8", "codes",
                        "quantize_by", "linalg::", "lgamma", "unpool", "as it is used here"},
             is_named);
}

TEST_CASE("onnx export: every row of the table is written right, or refused by name") {
  const ScratchFolder folder;
  const std::string path = folder / "row.onnx";
  int written = 0, with_any_batch = 0;
  for_each_case([&](const Row& row, const Case& inputs) {
    if (!row.recordable) return;
    const OfTensors call = [&](const Tensors& x) { return Tensors{run(row, x).to_dense()}; };
    const std::string title = fmt::format("row '{}', case {}", row.name, &inputs - row.cases.data());
    const std::string error = error_of([&] { export_onnx(path, call, draw(inputs, DType::f32)); });
    INFO(error);
    CHECK((error.empty() || onnx_may_lack(error)));
    if (!error.empty()) return;
    ++written;
    Tensors fresh = draw(inputs, DType::f32, 2);
    check_file(path, title, fresh, call(fresh));

    // The inputs that are as long as the first count as a batch, whether or not the op sees them so.
    if (&inputs != row.cases.data() || fresh.empty() || fresh[0].dim() == 0) return;
    std::vector<int64_t> dims(fresh.size());
    for (size_t i = 0; i < dims.size(); ++i)
      dims[i] = fresh[i].dim() > 0 && fresh[i].size(0) == fresh[0].size(0) ? 0 : -1;
    if (!error_of([&] {
           export_onnx(path, call, fresh, {.dynamic_batch = true, .batch_dims = dims});
         }).empty())
      return;
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i] == 0) fresh[i] = gather(fresh[i], remainder(arange(11), fresh[i].size(0)));
    }
    Tensors expected;
    if (!error_of([&] { expected = call(fresh); }).empty()) return;
    ++with_any_batch;
    check_file(path, title + ", any batch", fresh, expected);
  });
  if (std::getenv("SPOOL_ROWS") != nullptr) return;
  CHECK(written > 700);
  CHECK(with_any_batch > 200);
}

struct ExportedNetwork : nn::Layer<ExportedNetwork> {
  nn::Standardize scale{randn({9, 8}) * 3 + 1};
  nn::Sequential image{nn::Conv2d(2, 4, 3, {.padding = 1}),
                       nn::BatchNorm2d(4),
                       nn::PReLU(),
                       nn::Dropout(0.5),
                       nn::MaxPool2d(2),
                       nn::Flatten(2)};
  nn::Embedding words{11, 16};
  nn::LSTM lstm{16, 8, {.batch_first = true, .bidirectional = true}};
  nn::TransformerEncoderLayer encoder{
      16, 2, {.dim_feedforward = 12, .activation = "gelu", .batch_first = true}};
  nn::GRU gru{16, 5, {.batch_first = true}};
  Tensor start = randn({1, 1, 16}).requires_grad_();
  Tensor gain = full({}, 1.5).requires_grad_();

  std::pair<Tensor, Tensor> forward(const Tensor& x, const Tensor& ids) const {
    const Tensor all = cat({expand(start, {x.size(0), 1, 16}), image(scale(x)), lstm(words(ids)).output}, 1);
    const Tensor encoded = encoder(all, {.is_causal = true});
    return {gru(encoded).h[0] * gain, matmul(encoded, transpose(words.weight, 0, 1))};
  }
  void members(nn::Members& m) override {
    m.child("scale", scale), m.child("image", image), m.child("words", words), m.child("lstm", lstm);
    m.child("encoder", encoder), m.child("gru", gru), m.parameter("start", start), m.parameter("gain", gain);
  }
};

TEST_CASE("onnx export: a module comes back with its weights' names and gradients, at any batch size") {
  const ScratchFolder folder;
  const std::string path = folder / "network.onnx";
  const auto batch_of = [](int64_t size) {
    return Tensors{randn({size, 2, 8, 8}), randint(0, 11, {size, 3})};
  };
  const ExportedNetwork network;
  network(randn({4, 2, 8, 8}), randint(0, 11, {4, 3}));  // Moves the running statistics.
  export_onnx(path, network, batch_of(1),
              {.input_names = {"image", "ids"}, .output_names = {"state", "words"}, .dynamic_batch = true});
  CHECK(network.is_training());
  network.eval();
  for (const int64_t size : {1, 6}) {
    const Tensors x = batch_of(size);
    const auto [state, words] = network(x[0], x[1]);
    check_file(path, "a network", x, {state, words});
  }

  const io::OnnxModel model = io::load_onnx(path);
  CHECK(model.input_names() == std::vector<std::string>{"image", "ids"});
  CHECK(same_bits(model.state_dict().at("image.1.running_var"),
                  network.state_dict().at("image.1.running_var")));
  const Tensors x = batch_of(2), outputs = model.run(x);
  const auto [state, words] = network(x[0], x[1]);
  (sum(sin(state)) + mean(sin(words))).backward();
  (sum(sin(outputs[0])) + mean(sin(outputs[1]))).backward();
  StateDict gradients;
  for (const auto& [name, weight] : model.named_parameters()) gradients[name] = weight.grad();
  REQUIRE(gradients.size() == network.parameters().size());
  for (const nn::NamedTensor& weight : network.named_parameters()) {
    INFO(weight.name);
    CHECK(is_close(gradients.at(weight.name), weight.tensor.grad(), 1e-4));
  }
}

TEST_CASE("onnx export: sizes that follow the batch are computed in the file") {
  using X = const Tensor&;
  const std::vector<std::function<Tensor(X)>> functions{
      [](X x) { return sum(x, 0) / x.size(0); },
      [](X x) { return flatten(matmul(x, transpose(x, 0, 1))); },
      [](X x) { return tril(matmul(x, transpose(x, 0, 1))); },
      [](X x) {
        return cat({x, zeros({2 * x.size(0) + 1, 4})});
      },
      [](X x) { return slice(x, 0, -10, x.size(0)); },
      [](X x) { return take_along_dim(x, argmax(x, 1, true), 1) + unsqueeze(arange(x.size(0)), 1); },
      [](X x) { return grad(sum(tanh(x.requires_grad_() * 2)), {x})[0]; },
      [](X x) {
        const Tensor y = x.detach() + 1, odd = slice(y, 1, 1, 4, 2);
        mul_(select(y, 1, 3), 5);
        relu_(transpose(y, 0, 1));
        return cat({odd, y}, 1);
      }};
  const ScratchFolder folder;
  for (size_t i = 0; i < functions.size(); ++i) {
    INFO("function ", i);
    export_onnx(folder / "f.onnx", functions[i], {zeros({4, 4})}, {.dynamic_batch = true});
    for (const int64_t size : {1, 7, 20}) {
      const Tensor x = randn({size, 4});
      check_file(folder / "f.onnx", fmt::format("function {}", i), {x}, {functions[i](x.clone())});
    }
  }

  const nn::LSTM lstm(3, 4);
  export_onnx(folder / "f.onnx", lstm, {zeros({5, 2, 3})}, {.dynamic_batch = true, .batch_dims = {1}});
  const Tensor x = randn({5, 9, 3});
  const auto [output, state] = lstm(x);
  check_file(folder / "f.onnx", "steps first", {x}, {output, state.h, state.c});
}

TEST_CASE("onnx export: a refusal says why, and changes neither the file nor the model") {
  using X = const Tensor&;
  const nn::BatchNorm1d norm(4);
  Tensor carried = zeros({4});
  const std::vector<std::pair<std::function<Tensor(X)>, std::vector<std::string>>> refusals{
      {[](X x) { return lgamma(x) + linalg::inv(x); }, {"cannot write", "lgamma", "linalg::"}},
      {[](X x) { return dropout(x, 0.5); }, {"dropout", "eval()"}},
      {[&](X x) { return norm(x); }, {"changes a tensor", "eval()"}},
      {[&](X x) { return carried = carried + sum(x, 0); }, {"changes a tensor"}},
      {[](X x) {
         return reshape(x, {2, 8});
       },
       {"dynamic batch", "a batch of 37"}},
      {[](X x) { return x * std::sqrt(x.size(0)); }, {"dynamic batch", "Mul"}},
      {[](X x) { return slice(x, 0, 0, x.size(0) / 2); }, {"dynamic batch", "Slice"}},
      {[](X x) { return stack(unbind(x, 0)); }, {"dynamic batch", "depend on the batch size"}},
      {[](X x) { return x.size(0) > 256 ? -x : x * 1; }, {"dynamic batch"}},
      {[](X x) { return x * std::min<int64_t>(x.size(0), 20); }, {"dynamic batch", "a batch of 1"}},
      {[](X x) { return squeeze(x); }, {"dynamic batch", "a batch of 1"}}};
  const ScratchFile file("earlier");
  for (const auto& refusal : refusals)
    CHECK(refuses(
        [&] {
          export_onnx(file.path, refusal.first, {zeros({4, 4})}, {.dynamic_batch = true});
        },
        refusal.second));
  const auto add = [](X a, X b) { return a + b; };
  const Tensor x = ones({2, 4});
  CHECK(refuses([&] { export_onnx(file.path, add, {x}); }, {"does not take 1"}));
  CHECK(refuses(
      [&] {
        export_onnx(file.path, add, {x, x}, {.input_names = {"a"}});
      },
      {"1 names for 2 inputs"}));
  CHECK(refuses([&] { export_onnx(file.path, add, {x, x[0]}, {.dynamic_batch = true}); }, {"batch_dims"}));
  CHECK(refuses([&] { export_onnx(file.path, norm, {x}, {.input_names = {"bias"}}); }, {"own", "bias"}));
  CHECK(read_bytes(file.path) == "earlier");
  CHECK(files_in(file.folder.path()).size() == 1);
  CHECK(has_values(cat({norm.running_mean, carried}), std::vector<double>(8)));
}

TEST_CASE("onnx export: a function's weights take their names from `state`, and its caches stay usable") {
  const ScratchFolder folder;
  nn::Linear layer(3, 2);
  layer.to(DType::f16);
  const Tensor unnamed = randn({2}).requires_grad_(), fixed = randn({2}), x = randn({5, 3}).to(DType::f16);
  Tensor cache;
  const auto function = [&](const auto& input) {
    if (!cache.defined()) cache = cumsum(ones({2}), 0);
    const Tensor y = layer(input) * unnamed + fixed + cache;
    return std::tuple(y, y, input);
  };
  export_onnx(folder / "f.onnx", function, {x}, {.state = layer.state_dict()});
  const Tensor y = std::get<0>(function(x));
  check_file(folder / "f.onnx", "half weights", {x}, {y, y, x});
  const io::OnnxModel model = io::load_onnx(folder / "f.onnx");
  CHECK(model.parameters().size() == 3);
  CHECK(is_close(model.state_dict().at("weight"), layer.weight, 0));
}

}  // namespace
}  // namespace spool::test
