// Layers against PyTorch's: keys, twenty steps of training, and weights that go from each to the other. After
// a change to a case, run layers.py.
#include <spool/io/tensor_files.hpp>

#include <cstdlib>

#include "tests/support/pytorch.hpp"

namespace spool::test {
namespace {

using LayerCall = Tensor (*)(const nn::Module& m, const Tensor& x);

struct LayerCase {
  std::string name;
  Tensor batches;
  nn::AnyModule module;
  LayerCall call;
};

struct LayerCases {
  /// layers.py reads the two Python expressions.
  void add_case(
      const char* name, const char* inputs, const char* /*construction*/, const char* /*call*/,
      const nn::Module& module, LayerCall call = [](const nn::Module& m, const Tensor& x) { return m(x); }) {
    cases.push_back({name, reference_for("layers", inputs), module, call});
  }
  void add_whole_models();
  void add_single_layers();

  std::vector<LayerCase> cases;
};

void LayerCases::add_whole_models() {
  using namespace nn;
  add_case("mlp", "rows",
           "nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Dropout(0), nn.Linear(5, 2, bias=False))", "m(x)",
           Sequential(Linear(3, 5), ReLU(), Dropout(0), Linear(5, 2, {.bias = false})));
  add_case("cnn", "images",
           "nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), "
           "nn.Flatten(), nn.Linear(12, 2))",
           "m(x)",
           Sequential(Conv2d(2, 3, 3, {.padding = 1}), BatchNorm2d(3), ReLU(), MaxPool2d(2), Flatten(),
                      Linear(12, 2)));
  add_case("lstm", "sequences", "nn.LSTM(4, 2, num_layers=2, bidirectional=True)", "m(x)[0]",
           LSTM(4, 2, {.num_layers = 2, .bidirectional = true}),
           [](const Module& m, const Tensor& x) { return m.as<LSTM>()(x).output; });
  add_case("attention", "sequences", "nn.MultiheadAttention(4, 2)", "m(x, x, x)[0]", MultiheadAttention(4, 2),
           [](const Module& m, const Tensor& x) { return m.as<MultiheadAttention>()(x, x, x).output; });
}

void LayerCases::add_single_layers() {
  using namespace nn;
  add_case("smooth", "rows",
           "nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.SiLU(), nn.Linear(4, 4), nn.ELU(0.5), nn.Tanh(), "
           "nn.Softplus(2), nn.GELU('tanh'), nn.LogSigmoid(), nn.Sigmoid())",
           "m(x)",
           Sequential(Linear(3, 4), GELU(), SiLU(), Linear(4, 4), ELU(0.5), Tanh(), Softplus(2), GELU("tanh"),
                      LogSigmoid(), Sigmoid()));
  add_case("kinked", "rows",
           "nn.Sequential(nn.Linear(3, 4), nn.PReLU(4), nn.LeakyReLU(0.5), nn.Hardtanh(), nn.Hardswish(), "
           "nn.PReLU(), nn.Linear(4, 4), nn.ReLU6(), nn.Identity())",
           "m(x)",
           Sequential(Linear(3, 4), PReLU(4), LeakyReLU(0.5), Hardtanh(), Hardswish(), PReLU(), Linear(4, 4),
                      ReLU6(), Identity()));
  add_case("softmax", "rows", "nn.Sequential(nn.Linear(3, 4), nn.Softmax(0), nn.LogSoftmax(1))", "m(x)",
           Sequential(Linear(3, 4), Softmax(0), LogSoftmax(1)));
  add_case("norms", "sequences",
           "nn.Sequential(nn.LayerNorm(4), nn.RMSNorm((2, 4), eps=0.1), nn.LayerNorm((2, 4), bias=False))",
           "m(x)",
           Sequential(LayerNorm(4), RMSNorm({2, 4}, {.eps = 0.1}), LayerNorm({2, 4}, {.bias = false})));
  add_case("batch norm", "rows",
           "nn.Sequential(nn.BatchNorm1d(3, momentum=None), nn.Linear(3, 2), nn.BatchNorm1d(2, "
           "affine=False), nn.BatchNorm1d(2, track_running_stats=False))",
           "m(x)",
           Sequential(BatchNorm1d(3, {.momentum = std::nullopt}), Linear(3, 2),
                      BatchNorm1d(2, {.affine = false}), BatchNorm1d(2, {.track_running_stats = false})));
  add_case("conv1d", "signals",
           "nn.Sequential(nn.Conv1d(2, 4, 3, padding=2, dilation=2, padding_mode='circular'), "
           "nn.BatchNorm1d(4), nn.MaxPool1d(2, 1), nn.AvgPool1d(2, 1), nn.AdaptiveAvgPool1d(3))",
           "m(x)",
           Sequential(Conv1d(2, 4, 3, {.padding = 2, .dilation = 2, .padding_mode = PadMode::circular}),
                      BatchNorm1d(4), MaxPool1d(2, {.stride = 1}), AvgPool1d(2, {.stride = 1}),
                      AdaptiveAvgPool1d(3)));
  add_case(
      "conv2d", "images",
      "nn.Sequential(nn.Conv2d(2, 4, 2), nn.ReLU(), nn.MaxPool2d(2), nn.ZeroPad2d((1, 0, 0, 2)), "
      "nn.Conv2d(4, 4, 3, 2, 1, groups=4, padding_mode='reflect'), nn.ReLU6())",
      "m(x)",
      Sequential(Conv2d(2, 4, 2), ReLU(), MaxPool2d(2), ZeroPad2d(1, 0, 0, 2),
                 Conv2d(4, 4, 3, {.stride = 2, .padding = 1, .groups = 4, .padding_mode = PadMode::reflect}),
                 ReLU6()));
  add_case("transposed", "images",
           "nn.Sequential(nn.ConvTranspose2d(2, 3, 2, 2, 1, 1), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(3))",
           "m(x)",
           Sequential(ConvTranspose2d(2, 3, 2, {.stride = 2, .padding = 1, .output_padding = 1}),
                      AvgPool2d(2), AdaptiveAvgPool2d(3)));
  add_case(
      "decoder", "images",
      "nn.Sequential(nn.Conv2d(2, 4, (2, 3), padding='same', padding_mode='reflect'), nn.GroupNorm(2, 4), "
      "nn.Upsample((3, 4), mode='bilinear'), nn.Dropout2d(0), nn.Conv2d(4, 2, 2, padding='same'), "
      "nn.InstanceNorm2d(2, affine=True, track_running_stats=True))",
      "m(x)",
      Sequential(Conv2d(2, 4, {2, 3}, {.padding = "same", .padding_mode = PadMode::reflect}), GroupNorm(2, 4),
                 Upsample({.size = {3, 4}, .mode = InterpolateMode::bilinear}), Dropout2d(0),
                 Conv2d(4, 2, 2, {.padding = "same"}),
                 InstanceNorm2d(2, {.affine = true, .track_running_stats = true})));
  add_case("decoder 1d", "signals",
           "nn.Sequential(nn.ConvTranspose1d(2, 3, 3, 2, 1, 1), nn.InstanceNorm1d(3), "
           "nn.Conv1d(3, 2, 4, padding='same', padding_mode='circular'))",
           "m(x[0])",
           Sequential(ConvTranspose1d(2, 3, 3, {.stride = 2, .padding = 1, .output_padding = 1}),
                      InstanceNorm1d(3),
                      Conv1d(3, 2, 4, {.padding = same_padding, .padding_mode = PadMode::circular})),
           [](const Module& m, const Tensor& x) { return m(select(x, 0, 0)); });
  add_case("encoder layer", "sequences", "nn.TransformerEncoderLayer(4, 2, 3, 0)", "m(x)",
           TransformerEncoderLayer(4, 2, {.dim_feedforward = 3, .dropout = 0}));
  add_case(
      "encoder", "sequences",
      "nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 3, 0, 'gelu', 0.01, True, True, False), 2, "
      "nn.LayerNorm(4), False)",
      "m(x, torch.ones(2, 2).triu(1).bool(), (x[..., 0] > 0) & (torch.arange(2) > 0))",
      TransformerEncoder(TransformerEncoderLayer(4, 2, {3, 0, "gelu", 0.01, true, true, false}), 2,
                         {.norm = LayerNorm(4)}),
      [](const Module& m, const Tensor& x) {
        const Tensor padding = (select(x, 2, 0) > 0) & (arange(2) > 0);
        return m.as<TransformerEncoder>()(x, {.src_key_padding_mask = padding, .is_causal = true});
      });
  add_case("embedding", "ids", "nn.Embedding(6, 2, padding_idx=1)", "m(x)",
           Embedding(6, 2, {.padding_idx = 1}));
  add_case("sparse embedding", "ids", "nn.Embedding(6, 2)", "m(x)", Embedding(6, 2, {.sparse_grad = true}));
  add_case("bag", "ids", "nn.EmbeddingBag(6, 2)", "m(x)", EmbeddingBag(6, 2));
  add_case("gru", "sequences", "nn.GRU(4, 3, batch_first=True)", "m(x)[0]", GRU(4, 3, {.batch_first = true}),
           [](const Module& m, const Tensor& x) { return m.as<GRU>()(x).output; });
  add_case("lstm cell", "rows", "nn.LSTMCell(3, 2)", "m(x, m(x))[1]", LSTMCell(3, 2),
           [](const Module& m, const Tensor& x) { return m.as<LSTMCell>()(x, m.as<LSTMCell>()(x)).c; });
  add_case("gru cell", "rows", "nn.GRUCell(3, 2)", "m(x, m(x))", GRUCell(3, 2),
           [](const Module& m, const Tensor& x) { return m.as<GRUCell>()(x, m(x)); });
  add_case("causal attention", "sequences", "nn.MultiheadAttention(4, 2, batch_first=True)",
           "m(x, x, x, need_weights=False, attn_mask=torch.ones(2, 2).triu(1).bool())[0]",
           MultiheadAttention(4, 2, {.batch_first = true}), [](const Module& m, const Tensor& x) {
             return m.as<MultiheadAttention>()(x, x, x, {.need_weights = false, .is_causal = true}).output;
           });
  add_case("attention weights", "sequences", "nn.MultiheadAttention(4, 2, add_bias_kv=True, kdim=3)",
           "m(x, x[..., 1:], x, x[..., 0].T > 0)[1]",
           MultiheadAttention(4, 2, {.add_bias_kv = true, .kdim = 3}), [](const Module& m, const Tensor& x) {
             const Tensor padding = transpose(select(x, 2, 0), 0, 1) > 0;
             return m.as<MultiheadAttention>()(x, slice(x, 2, 1, 4), x, {padding}).weights;
           });
}

void check_training(const LayerCase& layer, DType dtype, bool compiled) {
  INFO(layer.name, " in ", std::string(name_of(dtype)), compiled ? std::string(", compiled") : "");
  const StateDict expected = below(reference_file("layers"), layer.name + "/");
  nn::Module& module = layer.module->to(dtype);
  module.load_state_dict(below(expected, "start."));
  module.train();
  const Tensor inputs = is_floating(layer.batches.dtype()) ? layer.batches.to(dtype) : layer.batches;

  optim::SGD sgd(module.parameters(), {.lr = 0.05, .momentum = 0.8});
  const auto eager = [&](const Tensor& x) {
    sgd.zero_grad();
    const Tensor output = flatten(layer.call(module, x));
    const Tensor loss = mse_loss(output, cos(arange(output.numel()).to(dtype)));
    loss.backward();
    sgd.step();
    return loss.detach();
  };
  const auto replayed = compile(eager);
  std::vector<Tensor> losses;
  for (int step = 0; step < 20; ++step) {
    const Tensor x = select(inputs, 0, step % 2);
    losses.push_back(compiled ? replayed(x) : eager(x));
  }
  const double tolerance = dtype == DType::f64 ? 1e-10 : 1e-4;
  CHECK(is_close(stack(losses), expected.at("losses"), tolerance));
  std::vector<Tensor> state;
  for (const auto& entry : module.state_dict()) state.push_back(flatten(entry.second.detach()));
  CHECK(is_close(cat(state), expected.at("end"), tolerance));

  module.eval();
  const auto evaluate = [&] { return layer.call(module, select(inputs, 0, 0)); };
  CHECK(is_close(compiled ? compile(evaluate)() : evaluate(), expected.at("evaluated"), 1e-4));
}

}  // namespace

TEST_CASE_FIXTURE(LayerCases,
                  "as in PyTorch: its weights load by name, and twenty steps end where its own do") {
  add_whole_models();
  add_single_layers();
  for (const LayerCase& layer : cases) {
    check_training(layer, DType::f64, false);
    check_training(layer, DType::f32, false);
    check_training(layer, DType::f32, true);
  }
}

TEST_CASE_FIXTURE(LayerCases, "as in PyTorch: it loads Spool's weights by name, and gives the same outputs") {
  add_whole_models();
  StateDict all;
  for (const LayerCase& layer : cases) {
    int64_t count = 0;
    for (const auto& [key, tensor] : layer.module->state_dict()) {
      // Uneven values that do not depend on the random numbers; a variance must be positive.
      const Tensor values = reshape(sin(arange(count, count + tensor.numel()) * 7), tensor.shape()) / 2;
      all[layer.name + "/" + key] = tensor.detach().copy_(key.ends_with("_var") ? values + 1 : values);
      count += tensor.numel();
    }
    layer.module->eval();
  }
  // Where to write a new saved_by_spool.safetensors, for layers.py to load.
  if (const char* path = std::getenv("SPOOL_SAVE_FOR_PYTORCH")) return io::save_safetensors(path, all);

  const StateDict& loaded_by_pytorch = reference_file("saved_by_spool");
  REQUIRE(all.size() == loaded_by_pytorch.size());
  for (const auto& entry : all) {
    INFO(entry.first);
    CHECK(entry.second.dtype() == loaded_by_pytorch.at(entry.first).dtype());
    CHECK(is_close(entry.second, loaded_by_pytorch.at(entry.first), 1e-6));
  }
  for (const LayerCase& layer : cases) {
    INFO(layer.name);
    CHECK(is_close(layer.call(*layer.module, select(layer.batches, 0, 0)),
                   reference_for("layers", layer.name + "/loaded")));
  }
}

}  // namespace spool::test
