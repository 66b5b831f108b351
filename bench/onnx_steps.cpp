// A training step of an imported model, beside the same model typed in. onnx_steps.py makes the files.
// Usage: bench_onnx_steps THREADS resnet18|minilm FOLDER
#include <spool/format.hpp>
#include <spool/io.hpp>
#include <spool/onnx.hpp>
#include <spool/spool.hpp>

#include <algorithm>
#include <chrono>

using namespace spool;

namespace {

using Tensors = std::vector<Tensor>;
using Forward = std::function<Tensor(const Tensors&)>;

Tensor resnet18(const StateDict& w, const Tensors& inputs) {
  const auto normed_conv = [&](const Tensor& x, const std::string& conv, const std::string& norm,
                               int64_t stride) {
    const Tensor& filters = w.at(conv + ".weight");
    return batch_norm(conv2d(x, filters, {}, {.stride = stride, .padding = filters.size(3) / 2}),
                      w.at(norm + ".running_mean"), w.at(norm + ".running_var"), w.at(norm + ".weight"),
                      w.at(norm + ".bias"), {.training = true});
  };
  Tensor x = max_pool2d(relu(normed_conv(inputs[0], "conv1", "bn1", 2)), 3, {.stride = 2, .padding = 1});
  for (int block = 0; block < 8; ++block) {
    const std::string at = fmt::format("layer{}.{}.", block / 2 + 1, block % 2);
    const int64_t stride = block > 0 && block % 2 == 0 ? 2 : 1;
    const Tensor y =
        normed_conv(relu(normed_conv(x, at + "conv1", at + "bn1", stride)), at + "conv2", at + "bn2", 1);
    x = relu(y + (stride == 1 ? x : normed_conv(x, at + "downsample.0", at + "downsample.1", stride)));
  }
  return linear(mean(x, {2, 3}), w.at("fc.weight"), w.at("fc.bias"));
}

Tensor minilm(const StateDict& w, const Tensors& inputs) {
  const int64_t batch = inputs[0].size(0), length = inputs[0].size(1);
  const auto dense = [&](const Tensor& x, const std::string& name) {
    return linear(x, w.at(name + ".weight"), w.at(name + ".bias"));
  };
  const auto norm = [&](const Tensor& x, const std::string& name) {
    return layer_norm(x, w.at(name + ".LayerNorm.weight"), w.at(name + ".LayerNorm.bias"), {.eps = 1e-12});
  };
  const auto rows = [&](const std::string& table, const Tensor& ids) {
    return embedding(w.at("embeddings." + table + "_embeddings.weight"), ids);
  };
  const Tensor mask = ne(inputs[1], 0).view({batch, 1, 1, length});
  Tensor x = rows("word", inputs[0]) + rows("token_type", inputs[2]) + rows("position", arange(length));
  x = norm(x, "embeddings");
  for (int layer = 0; layer < 6; ++layer) {
    const std::string at = fmt::format("encoder.layer.{}.", layer);
    const auto heads = [&](const char* part) {
      return transpose(dense(x, at + "attention.self." + part).view({batch, length, 12, 32}), 1, 2);
    };
    const Tensor mixed = scaled_dot_product_attention(heads("query"), heads("key"), heads("value"), {mask});
    x = x + dense(reshape(transpose(mixed, 1, 2), x.shape()), at + "attention.output.dense");
    x = norm(x, at + "attention.output");
    x = norm(x + dense(gelu(dense(x, at + "intermediate.dense")), at + "output.dense"), at + "output");
  }
  return x;
}

struct Contender {
  std::string name;
  std::function<Tensor()> step;
  double loss = 0;  ///< Of the second step, so it has seen an update.
  std::vector<double> milliseconds = {};
};

Contender contender(const std::string& name, const Forward& forward, const Tensors& parameters,
                    const Tensors& inputs, const Tensor& labels, bool compiled) {
  const auto sgd = std::make_shared<optim::SGD>(parameters, optim::SGDOptions{.lr = 1e-3, .momentum = 0.9});
  const auto step = [=](const Tensors& x, const Tensor& y) {
    sgd->zero_grad();
    const Tensor output = forward(x);
    Tensor loss = cross_entropy(output.dim() == 3 ? mean(output, 1) : output, y);
    loss.backward();
    sgd->step();
    return loss;
  };
  if (compiled) return {name + "-compiled", [=, plan = compile(step)] { return plan(inputs, labels); }};
  return {name + "-eager", [=] { return step(inputs, labels); }};
}

void compare(const std::string& model, const std::string& folder) {
  const std::string stem = folder + "/" + model;
  const StateDict batch = io::load_safetensors(stem + "-batch.safetensors");
  std::vector<Contender> contenders;
  for (const bool compiled : {true, false}) {
    const io::OnnxModel imported = io::load_onnx(stem + ".onnx");
    imported.train();
    Tensors inputs, parameters;
    for (const std::string& name : imported.input_names()) inputs.push_back(batch.at(name));
    const StateDict weights = io::load_safetensors(stem + ".safetensors");
    for (const auto& [name, weight] : weights) {
      if (is_floating(weight.dtype()) && name.find("running_") == std::string::npos)
        parameters.push_back(weight.requires_grad_());
    }
    const Forward run = [=](const Tensors& x) { return imported.run(x)[0]; };
    const Forward typed = [=](const Tensors& x) {
      return (model == "minilm" ? minilm : resnet18)(weights, x);
    };
    contenders.push_back(
        contender("imported", run, imported.parameters(), inputs, batch.at("labels"), compiled));
    contenders.push_back(contender("typed", typed, parameters, inputs, batch.at("labels"), compiled));
  }
  // They take turns, since a machine's speed drifts.
  for (int round = 0; round < 7; ++round) {
    for (Contender& each : contenders) {
      const auto start = std::chrono::steady_clock::now();
      const auto loss = each.step().item<double>();
      const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
      if (round == 1) each.loss = loss;
      if (round > 1) each.milliseconds.push_back(took.count());
    }
  }
  for (Contender& each : contenders) {
    std::ranges::sort(each.milliseconds);
    fmt::print("{} {:.1f} {:.6f}\n", each.name, each.milliseconds[each.milliseconds.size() / 2], each.loss);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw Error("usage: bench_onnx_steps THREADS resnet18|minilm FOLDER");
  set_num_threads(std::stoi(argv[1]));
  compare(argv[2], argv[3]);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
