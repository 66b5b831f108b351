// What export_c refuses, and what the two files promise.
#include <filesystem>
#include <fstream>

#include "tests/support/classifier.hpp"
#include "tests/support/exported.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

template <class Function>
CompiledStep prepared(const Function& function, const Tensor& argument) {
  const auto step = compile(function);
  step.prepare(argument);
  return step;
}

CompiledStep doubling() {
  return prepared([](const Tensor& x) { return x * 2; }, ones({2}));
}

TEST_CASE("export: two models link into a C or C++ program, with no heap and no writable globals") {
  const ScratchFolder folder;
  Classifier host;
  const auto learn = host.compiled();
  learn.prepare(Classifier::features(2), Classifier::labels(2).to(DType::i32));
  export_c(learn, {.name = "net", .directory = folder.path(), .state = host.model.state_dict()});
  export_c(doubling(), {.name = "model_2", .directory = folder / "more/models"});
  std::ofstream(folder / "app.c") << R"(#include "net.h"
#include "more/models/model_2.h"
static net_state first;
static model_2_state second;
int main(void) {
  const float x[12] = {1, 2, 3};
  const int32_t y[2] = {0, 2};
  float loss = 0, twice[2];
  net_init(&first);
  model_2_init(&second);
  if (net_step(&first, x, y, &loss) != NET_OK || model_2_step(&second, x, twice) != MODEL_2_OK) return 1;
  return loss > 0 && twice[1] == 4 && first.t_4_bias[0] != 0 && sizeof first == NET_STATE_BYTES ? 0 : 2;
}
)";
  const std::string compiler = c_compiler() + " " + strict_c_flags;
  CHECK(succeeds_in(folder.path(), compiler + " -c net.c more/models/model_2.c && " + compiler +
                                       " app.c net.o model_2.o -lm -o app && ./app"));
  CHECK(
      succeeds_in(folder.path(),
                  c_compiler() + " -x c++ -Wall -Werror app.c -x none net.o model_2.o -lm -o app && ./app"));
  CHECK(succeeds_in(folder.path(), "nm net.o >symbols && ! grep -E ' [bBdDC] | U .*(alloc|printf)' symbols"));
}

TEST_CASE("export: a tensor's name stays text") {
  std::map<std::string, Tensor> state;
  for (const char* name : {"a.b", "a_b", "", "*/ int x; /*", "\"; exit(1); //\n", "back\\", "?\?/", "größe",
                           "int", "%s {0}", "model_$@"}) {
    state[name] = full({2}, static_cast<double>(state.size()));
  }
  const auto step = compile([&] {
    for (const auto& entry : state) add_(entry.second, 1);
  });
  step.prepare();
  Exported model({{"step", step}}, {.state = state});
  model.run("step", {});
  for (const auto& [name, tensor] : state) CHECK(is_close(model.find(name), tensor + 1));
}

TEST_CASE("export: links and permissions last, and neither file changes unless both can") {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  fs::create_symlink("firmware.c", folder / "net.c");
  export_c(doubling(), {.directory = folder.path()});
  fs::permissions(folder / "net.h", fs::perms::owner_all);
  export_c({{"twice", doubling()}}, {.directory = folder.path()});
  CHECK(fs::is_symlink(folder / "net.c"));
  CHECK(read_bytes(folder / "firmware.c").find("net_twice") != std::string::npos);
  CHECK(fs::status(folder / "net.h").permissions() == fs::perms::owner_all);

  const std::string header = read_bytes(folder / "net.h");
  fs::remove(folder / "firmware.c");
  fs::create_symlink("missing/firmware.c", folder / "firmware.c");
  CHECK(refuses([&] { export_c(doubling(), {.directory = folder.path()}); },
                {"export_c", "net.c", "cannot write"}));
  CHECK(read_bytes(folder / "net.h") == header);
  CHECK(files_in(folder.path()).size() == 3);
}

TEST_CASE("export: bad names and steps are refused, and the files stay as they were") {
  const ScratchFolder folder;
  const CompiledStep step = doubling();
  export_c(step, {.directory = folder.path()});
  const std::string source = read_bytes(folder / "net.c");
  const auto refuses_steps = [&](const std::vector<NamedStep>& steps, const std::string& message,
                                 ExportOptions options = {}) {
    options.directory = folder.path();
    return refuses([&] { export_c(steps, options); }, {"export_c", message});
  };

  for (const char* name : {"", "9lives", "a-b", "a b", "../up", "int", "größe", "a\n#include", "a*/"}) {
    CHECK(refuses_steps({{"step", step}}, "C identifier", {.name = name}));
    CHECK(refuses_steps({{name, step}}, "C identifier"));
  }
  // These get a prefix, so they may be a keyword or start with a digit.
  for (const char* name : {"", "a-b", "a b", "../up", "größe", "a\n#include", "a*/"})
    CHECK(refuses_steps({{"step", step, {name}}}, "C identifier"));
  CHECK_NOTHROW(Exported({{"step", step, {"9lives"}, {"int"}}}));
  CHECK(refuses_steps({{"step", step}}, "up to 63", {.name = std::string(64, 'a')}));
  CHECK(refuses_steps({{"step", step}}, "hide", {.name = "math"}));
  CHECK(refuses_steps({{"f32", step}}, "relu_f32 is taken", {.name = "relu"}));
  Tensor offsets = floats({1, 2});
  const CompiledStep shift = prepared([&](const Tensor& x) { return x + offsets; }, ones({2}));
  CHECK(refuses_steps({{"w", shift}}, "t_w is taken", {.name = "t", .state = {{"w", offsets}}}));
  offsets = floats({3, 4});
  CHECK(refuses_steps({{"w", shift}}, "replaced"));
  CHECK(refuses_steps({{"init", step}}, "net_init is taken"));
  CHECK(refuses_steps({{"a", step}, {"a", step}}, "two steps"));
  CHECK(refuses_steps({}, "at least one"));
  CHECK(refuses_steps({{"a", step, {"x", "y"}}}, "has 1 inputs, but got 2"));
  CHECK(refuses_steps({{"a", step}}, "contiguous", {.state = {{"w", transpose(ones({2, 3}), 0, 1)}}}));

  CHECK(refuses_steps({{"a", compile([] {})}}, "no plan"));
  CHECK(refuses_steps({{"a", prepared([](const Tensor& x) { return nonzero(x, {.size = 2}); }, ones({3}))}},
                      "step a needs ops that exported C does not have: flag_nonzero, nonzero"));
  CHECK(refuses_steps(
      {{"a", prepared([](const Tensor& x) { return x.to_dense(); }, ones({3, 2}).to_sparse())}}, "sparse"));
  CHECK(refuses_steps({{"a", prepared([](const Tensor& x) { return x * 2; }, ones({3}, DType::bf16))}},
                      "bf16"));
  const Tensor large = zeros({(1 << 24) + 1});
  CHECK(refuses_steps({{"a", prepared([&](const Tensor& x) { return sum(large) + x; }, ones({}))}},
                      "may take up to"));
  CHECK(refuses_steps({{"a", prepared([](const Tensor& x) { return conv2d(x, x, {}, {.stride = 20000}); },
                                      ones({1, 1, 1, 1}))}},
                      "stride"));

  const CustomOp peek(
      "peek", [](const auto& in) { return in[0] * in[0].template item<float>(); },
      [](const auto& in, const Tensor& /*result*/, const Tensor& /*grad*/) { return in; });
  CHECK(refuses_steps({{"a", prepared([&](const Tensor& x) { return peek(x); }, ones({}))}},
                      "peek (host call)"));

  nn::Linear layer(2, 2);
  optim::SGD sgd(layer.parameters(), {.lr = 0.1});
  const auto never_clears = [&](const Tensor& x) {
    sum(layer(x)).backward();
    sgd.step();
  };
  CHECK(refuses_steps({{"a", prepared(never_clears, ones({2}))}}, "zero_grad"));
  const CompiledStep stale = prepared([&](const Tensor& x) { return layer(x); }, ones({2}));
  layer.to(DType::f64);
  CHECK(refuses_steps({{"a", stale}}, "prepare() it again"));
  float memory[3] = {};
  const Tensor front = borrow(memory, {2}), back = borrow(memory + 1, {2});
  CHECK(refuses_steps({{"a", prepared([&](const Tensor& x) { add_(front, x * back); }, ones({2}))}},
                      "shares memory"));

  CHECK(refuses([&] { export_c(step, {.directory = folder / "net.c"}); }, {"cannot make the folder"}));
  std::filesystem::create_directory(folder / "other.c");
  CHECK(refuses_steps({{"a", step}}, "other.c", {.name = "other"}));
  CHECK(files_in(folder.path()).size() == 3);
  CHECK(read_bytes(folder / "net.c") == source);
}

}  // namespace
}  // namespace spool::test
