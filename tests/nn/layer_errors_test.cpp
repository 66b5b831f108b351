#include <spool/spool.hpp>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

namespace {

struct NarrowBlock : nn::Layer<NarrowBlock> {
  Tensor forward(const Tensor& x) const { return fc(x); }
  void members(nn::Members& m) override { m.child("fc", fc); }
  nn::Linear fc{3, 3};
};

struct NestedNet : nn::Layer<NestedNet> {
  Tensor forward(const Tensor& x) { return encoder(x); }
  Tensor forward(const Tensor& x, int64_t index) const {
    const nn::LSTMCell copy = cells[index].as<nn::LSTMCell>();
    return copy(x).h;
  }
  void members(nn::Members& m) override {
    m.child("encoder", encoder);
    m.child("cells", cells);
  }
  nn::Sequential encoder{nn::Identity(), nn::ReLU(), NarrowBlock()};
  nn::ModuleList cells{nn::LSTMCell(3, 3), nn::LSTMCell(3, 3)};
};

std::string message_of_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace

TEST_CASE("an error inside a nested module names the layer once, after its own text") {
  NestedNet net;
  const Tensor x = ones({2, 4});
  const nn::Linear fc(3, 3);
  const std::string plain = message_of_error([&] { linear(x, fc.weight, fc.bias); });
  CHECK(message_of_error([&] { fc(x); }) == plain);
  const std::string named = plain + "; in layer \"encoder.2.fc\" (Linear)";
  CHECK(message_of_error([&] { net(x); }) == named);
  CHECK(message_of_error([&] { predict(net, x); }) == named);
  CHECK(refuses([&] { compile([&](const Tensor& in) { return net(in); })(x); }, {named}));
  CHECK(refuses([&] { net(x, 1); }, {"; in layer \"cells.1\" (LSTMCell)"}));

  // Two copies of one layer, of which the second fails.
  const nn::Linear widen(4, 5);
  CHECK(refuses([&] { nn::Sequential(widen, widen)(x); }, {"in layer \"1\""}));
  // What a lambda captures is no member.
  const nn::Sequential wrapped(nn::Identity(), [&](const Tensor& in) { return net(in); });
  CHECK(message_of_error([&] { wrapped(x); }) == plain + "; in layer \"1\" (Lambda)");
}

TEST_CASE("a program's own exceptions pass through modules as they are") {
  struct OwnError : Error {
    using Error::Error;
  };
  const nn::Sequential model([](const Tensor&) -> Tensor { throw OwnError("mine"); });
  CHECK_THROWS_WITH_AS(model(ones({1})), "mine", OwnError);
}
