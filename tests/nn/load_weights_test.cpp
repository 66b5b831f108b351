#include <spool/io/tensor_files.hpp>
#include <spool/spool.hpp>

#include "tests/support/expect.hpp"
#include "tests/support/paths.hpp"

using namespace spool;
using namespace spool::test;

// The file is from safetensors.torch.save_model, which keeps one name of a tied weight.
TEST_CASE("a tied weight loads from any one of its names") {
  const StateDict state = io::load_safetensors(source_path("tests/nn/tied.safetensors"));
  const nn::Embedding words(3, 2);
  nn::Linear head(2, 3, {.bias = false});
  CHECK(refuses([&] { nn::Sequential(words, head).load_state_dict(state); }, {"missing key \"1.weight\""}));
  head.weight = words.weight;
  const nn::Sequential model(words, head);
  model.load_state_dict(state);
  CHECK(same_bits(head.weight, state.at("0.weight")));
  CHECK(model.load_matching({{"1.weight", ones({3, 2})}}).missing.empty());
  CHECK(same_bits(words.weight, ones({3, 2})));
  CHECK(refuses([&] { model.load_state_dict({}); }, {"\"0.weight\"", "\"1.weight\""}));

  const auto load = [&](const Tensor& second) {
    model.load_state_dict({{"0.weight", ones({3, 2})}, {"1.weight", second}});
  };
  CHECK(warnings_of([&] { load(ones({3, 2})); }).empty());
  CHECK(warns([&] { load(zeros({3, 2})); }, {"\"0.weight\" and \"1.weight\" are tied"}));
  CHECK(same_bits(words.weight, zeros({3, 2})));
}

TEST_CASE("batch norm loads without its count of batches") {
  const nn::BatchNorm1d norm(2);
  StateDict state = norm.clone().state_dict();
  state.erase("num_batches_tracked");
  state.at("running_mean").fill_(3);
  norm.load_state_dict(state);
  CHECK(has_values(norm.running_mean, {3, 3}));

  const nn::Sequential model(nn::BatchNorm1d(2, {.affine = false}));
  model.load_state_dict({{"0.running_mean", ones({2})}, {"0.running_var", ones({2})}});
  CHECK(has_values(model.state_dict().at("0.running_mean"), {1, 1}));
  CHECK(refuses([&] { model.load_state_dict({{"0.running_mean", ones({2})}}); }, {"0.running_var"}));
}

TEST_CASE("load_matching reports what it left out, and loading nothing gives a warning") {
  using Keys = std::vector<std::string>;
  const nn::Linear model(1, 1);
  LoadReport report;
  CHECK(warnings_of([&] {
          report = model.load_matching({{"bias", ones({1})}, {"gain", ones({})}});
        }).empty());
  CHECK((report.missing == Keys{"weight"} && report.unexpected == Keys{"gain"}));
  CHECK(has_values(model.bias, {1}));

  const StateDict wrapped{{"module.bias", zeros({1})}, {"module.weight", zeros({1, 1})}};
  CHECK(warns([&] { model.load_state_dict(wrapped, {.strict = false}); },
              {"nothing was loaded", "\"bias\"", "\"module.bias\""}));
  CHECK(warns([&] { report = model.load_matching(wrapped); }, {"load_matching", "nothing was loaded"}));
  CHECK((report.missing == Keys{"bias", "weight"} &&
         report.unexpected == Keys{"module.bias", "module.weight"}));
  CHECK(refuses([&] { model.load_matching({{"bias", ones({2})}}); }, {"\"bias\" has shape [2]"}));
}
