// Elementwise ops that feed each other are one loop in exported C.
#include <spool/spool.hpp>

#include "tests/support/exported.hpp"

namespace spool::test {
namespace {

int64_t work_bytes(const Exported& model) { return model.report.state_bytes - 32; }

int loops_in_step(const Exported& model) {
  const std::string source = model.source();
  int count = 0;
  for (size_t at = source.find("int net_step"); (at = source.find("for (", at + 1)) != std::string::npos;)
    ++count;
  return count;
}

TEST_CASE("export: a chain is one loop, and stores only its result") {
  const auto step = compile([](const Tensor& x, const Tensor& y) {
    return where(x > y, tanh(x * y), exp(x.to(DType::f64)).to(DType::f32) - y);
  });
  const Tensor x = randn({100}), y = randn({100}), found = zeros({100});
  const Tensor expected = step(x, y);
  Exported model({{"step", step}});
  CHECK(model.run("step", {x, y, found}) == MODEL_OK);
  CHECK(is_close(found, expected, 1e-6));
  CHECK(loops_in_step(model) == 1);
  CHECK(work_bytes(model) == 400);
}

TEST_CASE("export: a chain broadcasts, keeps several results, and writes strided state that it reads") {
  const Tensor memory = randn({4, 3});
  const auto step = compile([&](const Tensor& x, const Tensor& row) {
    const Tensor turned = transpose(memory, 0, 1);
    const Tensor before = turned * x + row;
    add_(turned, before);
    return std::vector{before, sigmoid(turned) * before};
  });
  const Tensor x = randn({3, 4}), row = randn({4}), first = zeros({3, 4}), second = zeros({3, 4});
  step.prepare(x, row);
  Exported model({{"step", step}}, {.state = {{"memory", memory}}}, "-O2");
  CHECK(model.source().find("elementwise_chain") != std::string::npos);
  for (int call = 0; call < 2; ++call) {
    const std::vector<Tensor> expected = step(x, row);
    CHECK(model.run("step", {x, row, first, second}) == MODEL_OK);
    CHECK(is_close(first, expected[0], 1e-5));
    CHECK(is_close(second, expected[1], 1e-5));
    CHECK(is_close(model.find("memory"), flatten(memory), 1e-5));
  }
}

TEST_CASE("export: no chain is made where it would hold more arrays at once") {
  const auto step = compile([](const Tensor& x) {
    Tensor total = cumsum(x, 0);
    for (int64_t dim = 0; dim < 3; ++dim) total = total + softmax(x, dim);
    return total;
  });
  const Tensor x = randn({4, 5, 5}), found = zeros_like(x);
  const Tensor expected = step(x);
  Exported model({{"step", step}});
  CHECK(model.run("step", {x, found}) == MODEL_OK);
  CHECK(is_close(found, expected, 1e-5));
  CHECK(work_bytes(model) == 2 * 400);
}

}  // namespace
}  // namespace spool::test
