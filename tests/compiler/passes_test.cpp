// Each target-neutral pass, the chains and the loss passes, alone on a recorded graph.
#include "compiler/internal/passes.hpp"

#include "compiler/internal/checks.hpp"
#include "tests/support/classifier.hpp"
#include "tests/support/plans.hpp"

namespace spool::test {
namespace {

using Pass = void (*)(detail::Rewriter&);
void add_undo(detail::Rewriter& rewriter) { detail::add_undo(rewriter.graph); }

/// The ops that are left of `function`, which takes one tensor.
template <class Function>
std::string ops_after(std::initializer_list<Pass> passes, const Function& function) {
  const auto step = compile(function);
  step.prepare(ones({2, 3}));
  detail::Graph graph = recorded_graph(step);
  detail::Rewriter rewriter(graph, detail::cpu_target());
  for (const Pass pass : passes) rewriter.run(pass);
  return op_names(graph);
}

TEST_CASE("pass: dead code goes, but not a write to state or a check") {
  const Tensor state = zeros({2, 3});
  const Tensor ids = longs({1});
  CHECK(ops_after({detail::remove_dead_code}, [&](const Tensor& x) {
          exp(sin(x));
          gather(x, ids);
          state += cos(x);
          return tanh(x);
        }) == "check_range cos add tanh");
}

TEST_CASE("pass: a frozen layer costs no backward work") {
  Classifier net;
  const auto step = net.compiled();
  net.model[0].requires_grad_(false);
  net.model[2].requires_grad_(false);
  step(Classifier::features(4), Classifier::labels(4));
  CHECK(step.report().multiply_adds == 4 * 6 * 9 + 2 * 4 * 9 * 3);
}

TEST_CASE("pass: a common subexpression is computed once, unless its input changed or it draws") {
  const Pass pass = detail::merge_common_subexpressions;
  CHECK(ops_after({pass}, [](const Tensor& x) { return sin(x * 2) + sin(x * 2); }) == "affine sin add");
  CHECK(ops_after({pass}, [](const Tensor& x) {
          const Tensor before = sin(x);
          x += 1;
          return before + sin(x);
        }) == "sin affine sin add");
  const auto draws = compile([] { return rand({9}) - rand({9}); });
  CHECK(count_nonzero(draws()).item<int>() == 9);
}

TEST_CASE("pass: views cost nothing, and a copy only if its source changes") {
  const Pass pass = detail::forward_copies;
  CHECK(ops_after({pass}, [](const Tensor& x) {
          return sin(slice(transpose(reshape(x.clone(), {3, 2}), 0, 1), 1, 0, 2));
        }) == "sin");
  CHECK(ops_after({pass}, [](const Tensor& x) {
          const Tensor before = x.clone();
          x += 1;
          return sin(before);
        }) == "copy affine sin");
}

TEST_CASE("pass: checks come first, and what must precede one is saved") {
  const Tensor state = zeros({2, 3});
  const Tensor ids = longs({1});
  const auto writes_then_checks = [&](const Tensor& x) {
    state += x;
    return gather(x, ids);
  };
  CHECK(ops_after({detail::hoist_checks, add_undo}, writes_then_checks) == "check_range add gather");
  CHECK(ops_after({add_undo}, writes_then_checks) == "copy add check_range gather");
}

TEST_CASE("pass: a check refuses or skips, and a skipped step leaves out only what writes state") {
  const Tensor weight = ones({2, 3}).requires_grad_(), ids = longs({1});
  optim::SGD sgd({weight});
  const auto step = compile(
      [&](const Tensor& x) {
        sgd.zero_grad();
        sum(gather(x * weight, ids)).backward();
        sgd.step();
        return sin(weight.detach());
      },
      {.skip_nonfinite = true});
  step.prepare(ones({2, 3}));
  const detail::Graph graph = recorded_graph(step);
  const detail::Checks checks = detail::checks_of(graph);
  CHECK((checks.can_refuse && checks.can_skip));
  using Failure = detail::Checks::Failure;
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const std::string name = graph.code[place].op->name;
    INFO(name);
    const Failure expected = name == "check_range"    ? Failure::refuses
                             : name == "check_finite" ? Failure::skips
                                                      : Failure::none;
    CHECK(checks.roles[place].failure == expected);
    CHECK((expected == Failure::none || place < checks.end));
    CHECK(checks.roles[place].left_out_if_skipped == (name == "sgd"));
  }
}

TEST_CASE("pass: a fusion needs the target's kernel and its consent") {
  struct Choosy final : detail::Target {
    bool has_kernel(const detail::Op& op) const override { return op.name != lacks; }
    bool accepts(const detail::Graph& /*graph*/, const detail::Instruction& instruction) const override {
      return instruction.op->name != declines;
    }
    std::string lacks, declines;
  };
  const auto step = compile([](const Tensor& x) { return sin(exp(cos(tanh(matmul(x, x))))); });
  step.prepare(ones({3, 3}));
  const auto left = [&](const char* lacks, const char* declines) {
    Choosy target;
    target.lacks = lacks;
    target.declines = declines;
    detail::Graph graph = recorded_graph(step);
    detail::optimize(graph, target);
    return op_names(graph);
  };
  CHECK(left("", "") == "matmul+activation elementwise_chain");
  CHECK(left("elementwise_chain", "") == "matmul+activation cos exp sin");
  CHECK(left("", "matmul+activation") == "matmul elementwise_chain");
  CHECK(left("matmul+activation", "exp") == "matmul elementwise_chain exp sin");
}

TEST_CASE("pass: an update comes right after the last reader of its weight") {
  const Tensor first = ones({3, 3}).requires_grad_();
  const Tensor second = ones({3, 3}).requires_grad_();
  optim::SGD sgd({first, second});
  const std::string ops = ops_after({detail::hasten_updates}, [&](const Tensor& x) {
    sgd.zero_grad();
    sum(matmul(sin(matmul(x, first)), second)).backward();
    sgd.step();
  });
  INFO(ops);
  CHECK(ops.find("matmul matmul sgd") < ops.find("cos"));
  CHECK(ops.rfind("sgd") > ops.find("cos"));
}

TEST_CASE("pass: elementwise ops of one shape become one chain, which ends at any other op") {
  const Pass pass = detail::fuse_elementwise_chains;
  CHECK(ops_after({pass}, [](const Tensor& x) { return tanh(x * 2 + 1) * x; }) == "elementwise_chain");
  CHECK(ops_after({pass}, [](const Tensor& x) { return exp(cumsum(sin(x) + 1, 0)); }) ==
        "elementwise_chain cumsum exp");
  const auto long_chain = [](Tensor x) {
    for (int i = 0; i < 40; ++i) x = sin(x + slice(x, 1, 0, 1) * (i % 3)) * 0.9 + i;
    return x;
  };
  const Tensor x = randn({70, 131});
  CHECK(same_bits(compile(long_chain)(x), long_chain(x)));
}

TEST_CASE("pass: softmax, its loss and their gradient become one kernel") {
  const Tensor labels = longs({0, 2});
  const auto gradient = [&](const Tensor& x) {
    const Tensor logits = x.detach().requires_grad_();
    return grad(nll_loss(log_softmax(logits, 1), labels), {logits})[0];
  };
  const std::string ops = ops_after({detail::fuse_softmax_into_losses, detail::remove_dead_code,
                                     detail::skip_unit_seeds, detail::remove_dead_code},
                                    gradient);
  CHECK(ops == "check_range cross_entropy");
  const Tensor x = randn({2, 3});
  CHECK(is_close(compile(gradient)(x), gradient(x)));
}

}  // namespace
}  // namespace spool::test
