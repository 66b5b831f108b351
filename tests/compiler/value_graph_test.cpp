// What a recording keeps of the step as it was written, and how that is lowered.
#include <spool/spool.hpp>

#include "compiler/internal/step.hpp"
#include "core/internal/apply.hpp"
#include "ops/internal/norm.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/exported.hpp"

namespace spool::test {
namespace {

using namespace detail;

const ValueGraph& value_graph_of(const CompiledStep& step) {
  return Step::of(step).last_plan("test").recording().graph;
}

/// The operations that are no part of another.
std::vector<std::string> outline_of(const ValueGraph& graph) {
  std::vector<std::string> lines;
  for (size_t end = graph.operations.size(); end > 0; end -= 1 + graph.operations[end - 1].parts.value_or(0))
    lines.insert(lines.begin(), describe(graph, graph.operations[end - 1]));
  return lines;
}

TEST_CASE("value graph: views and composite ops are kept, with their settings") {
  const auto step = compile([](const Tensor& x) {
    const Tensor y = group_norm(transpose(x, 1, 2), 2);
    return scaled_dot_product_attention(y, y, y, {.is_causal = true, .scale = 0.5});
  });
  step.prepare(ones({1, 3, 4}));
  const std::vector<std::string> expected{
      "permute[0, 2, 1] f32 [1, 3, 4] -> f32 [1, 4, 3]",
      "group_norm{2, 1e-05} f32 [1, 4, 3] -> f32 [1, 4, 3]",
      "attention{0.5, 0, 1} f32 [1, 4, 3] f32 [1, 4, 3] f32 [1, 4, 3] -> f32 [1, 4, 3] f32 [1, 4, 4]"};
  CHECK(fmt::to_string(fmt::join(outline_of(value_graph_of(step)), "\n")) ==
        fmt::to_string(fmt::join(expected, "\n")));
}

TEST_CASE("value graph: a target that lacks a kernel gets the op's decomposition") {
  static constexpr Op doubled_op{
      .name = "doubled",
      .check = [](const Call& call, ResultTypes& results) { results.add(call.in(0).shape, DType::f32); },
      .choose =
          [](const Call& call, Kernel& kernel) {
            kernel.set([count = call.in(0).numel](const Buffers& b) {
              for (int64_t i = 0; i < count; ++i) b.out<float>()[i] = 2 * b.in<float>(0)[i];
            });
          },
      .decompose = [](Inputs in, const Attrs&) { return TensorList{in[0] * 2}; }};
  const auto step =
      compile([](const Tensor& x) { return apply_op(doubled_op, {apply_op(doubled_op, {x + 1})}); });
  const Tensor x = floats({1, 2, 3});
  CHECK(has_values(step(x), {8, 12, 16}));
  CHECK(step.report().kernels.back().name == "doubled");

#ifndef _WIN32
  const Tensor y = zeros({3});
  CHECK(Exported({{"step", step}}).run("step", {x, y}) == 0);
  CHECK(has_values(y, {8, 12, 16}));
#endif
  CHECK(has_values(grad(sum(apply_op(doubled_op, {x.requires_grad_()})), {x})[0], {2, 2, 2}));
}

TEST_CASE("value graph: settings are compared with their type, and read as no other") {
  const Attrs settings = BatchNormAttrs{0.5};
  CHECK(settings == Attrs(BatchNormAttrs{0.5}));
  CHECK(settings != Attrs(0.5));
  CHECK(refuses([&] { settings.as<double>(); }, {"{0.5}", "another type"}));
}

}  // namespace
}  // namespace spool::test
