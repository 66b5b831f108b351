// The general tests that every row of the op table gets.
#include <spool/autograd/debug.hpp>
#include <spool/autograd/grad.hpp>
#include <spool/core/settings.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include "core/internal/context.hpp"
#include "tests/support/expect.hpp"
#include "tests/table/driver.hpp"

namespace spool::test {
namespace {

double tolerance_of(DType dtype) {
  return dtype == DType::f64 ? 1e-10 : dtype == DType::f32 ? 1e-5 : dtype == DType::f16 ? 4e-3 : 3e-2;
}

bool any_requires_grad(const Tensors& tensors) {
  return std::ranges::any_of(tensors, &Tensor::requires_grad);
}

/// Reduces a row to one number of one number per input, along fixed uneven directions. Checking all of that
/// small Jacobian tests every element's derivative at the cost of a few calls.
void check_along_directions(const Row& row, const Case& inputs, bool second_order) {
  const Tensors point = draw_leaves(row, inputs, DType::f64);
  const auto moved = [&](size_t i, double by) {
    Array values(point[i]);
    const Array direction(draw({reals(point[i].shape(), -1, 1)}, DType::f64, 5)[0]);
    for (size_t k = 0; k < values.values.size(); ++k) values.values[k] += by * direction.values[k];
    Tensors nudged = point;
    nudged[i] = tensor(values.values, values.shape).requires_grad_();
    return nudged;
  };
  const auto dot = [](const Tensor& a, const Tensor& b) {
    const Array left(a);
    const Array right(b);
    double total = 0;
    for (size_t k = 0; k < left.values.size(); ++k) total += left.values[k] * right.values[k];
    return total;
  };
  // The function under test is the row itself, or its gradients joined into one vector.
  Row subject = row;
  if (second_order) subject.call = [&](const Tensors& x) { return joined_gradients(row, x); };
  const Tensors found = result_and_gradients(subject, point);
  const Tensor weights = draw({reals(found[0].shape(), -1, 1)}, DType::f64, 3)[0];
  size_t next = 1;
  for (size_t i = 0; i < point.size(); ++i) {
    if (!point[i].requires_grad()) continue;
    constexpr double step = 1e-6;
    const double numeric =
        (dot(run(subject, moved(i, step)), weights) - dot(run(subject, moved(i, -step)), weights)) /
        (2 * step);
    const double analytic = next < found.size()
                                ? dot(found[next++], draw({reals(point[i].shape(), -1, 1)}, DType::f64, 5)[0])
                                : 0;
    INFO("input ", i, ": the tape gives ", analytic, ", finite differences ", numeric);
    CHECK(std::abs(analytic - numeric) <= 1e-5 * (1 + std::abs(numeric)));
  }
}

bool has_f64_derivatives(const Row& row, const Case& inputs) {
  const Tensors leaves = draw_leaves(row, inputs, DType::f64);
  if (!row.all_floats || !any_requires_grad(leaves)) return false;
  const auto is_f64 = [](const Tensor& t) { return !t.requires_grad() || t.dtype() == DType::f64; };
  const Tensor result = run(row, leaves);
  return std::ranges::all_of(leaves, is_f64) && is_f64(result) &&
         std::ranges::all_of(result.to_vector<double>(), [](double v) { return std::isfinite(v); });
}

TEST_CASE("table: values agree with the reference, and the inputs stay as they were") {
  for_each_case([](const Row& row, const Case& inputs) {
    for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16}) {
      if (dtype != DType::f32 && !row.all_floats) continue;
      INFO(std::string(name_of(dtype)));
      const Tensors tensors = draw_leaves(row, inputs, dtype);
      const Array expected = row.reference(Arrays(tensors.begin(), tensors.end()));
      const Tensor result = run(row, tensors);
      const double tolerance =
          std::max(tolerance_of(dtype), is_floating(result.dtype()) ? tolerance_of(result.dtype()) : 0);
      CHECK(is_close(result, tensor(expected.values, expected.shape), tolerance));
      CHECK(result.requires_grad() == any_requires_grad(tensors));
      const Tensors untouched = draw(inputs, dtype);
      for (size_t i = 0; i < tensors.size(); ++i) CHECK(same_bits(tensors[i], untouched[i]));
    }
  });
}

TEST_CASE("table: gradients agree with finite differences") {
  for_each_case([](const Row& row, const Case& inputs) {
    if (!has_f64_derivatives(row, inputs)) return;
    check_along_directions(row, inputs, false);
    const Tensors leaves = draw_leaves(row, inputs, DType::f64);
    int64_t elements = run(row, leaves).numel();
    for (const Tensor& leaf : leaves) elements += leaf.numel();
    if (elements <= 100)
      CHECK(gradcheck([&](const Tensors& x) { return run(row, x); }, leaves, {.rtol = 1e-5}));
  });
}

TEST_CASE("table: second derivatives agree with finite differences") {
  for_each_case([](const Row& row, const Case& inputs) {
    if (has_f64_derivatives(row, inputs)) check_along_directions(row, inputs, true);
  });
}

TEST_CASE("table: f32 gradients agree with f64 ones, and half ones have their input's dtype") {
  for_each_case([](const Row& row, const Case& inputs) {
    if (!row.all_floats || !row.differentiable) return;
    check_all_close(result_and_gradients(row, draw_leaves(row, inputs, DType::f32)),
                    result_and_gradients(row, draw_leaves(row, inputs, DType::f64)), 1e-4);
    const Tensors leaves = draw_leaves(row, inputs, DType::bf16);
    const Tensors found = result_and_gradients(row, leaves);
    size_t next = 1;
    for (const Tensor& leaf : leaves) {
      if (leaf.requires_grad()) CHECK(found.at(next++).dtype() == leaf.dtype());
    }
  });
}

TEST_CASE("table: a gradient is the same when no other is wanted") {
  for_each_case([](const Row& row, const Case& inputs) {
    const Tensors leaves = draw_leaves(row, inputs, DType::f32);
    const Tensors all = result_and_gradients(row, leaves);
    size_t next = 1;
    for (size_t i = 0; i < leaves.size() && all.size() > 2; ++i) {
      if (!leaves[i].requires_grad()) continue;
      const Tensors one = draw(inputs, DType::f32);
      one[i].requires_grad_();
      const Tensors found = result_and_gradients(row, one);
      CHECK(is_close(found.size() > 1 ? found[1] : zeros_like(one[i]), all[next++]));
    }
  });
}

TEST_CASE("table: strides and addresses make no difference") {
  for_each_case([](const Row& row, const Case& inputs) {
    const Tensors leaves = draw_leaves(row, inputs, DType::f32);
    const Tensors expected = result_and_gradients(row, leaves);
    for (int arrangement = 0; arrangement < arrangement_count; ++arrangement) {
      INFO("arrangement ", arrangement);
      Tensors strided;
      for (const Tensor& leaf : leaves) strided.push_back(rearranged(leaf, arrangement));
      check_all_close(result_and_gradients(row, strided), expected, 1e-5);
    }
  });
}

TEST_CASE("table: the bits are the same at any thread count") {
  for_each_case([](const Row& row, const Case& inputs) {
    const Tensors expected = result_and_gradients(row, draw_leaves(row, inputs, DType::f32));
    for (const int workers : {2, 3, 7}) {
      INFO(workers, " workers");
      const ForcedWorkers forced(workers);
      const Tensors found = result_and_gradients(row, draw_leaves(row, inputs, DType::f32));
      for (size_t i = 0; i < found.size(); ++i) CHECK(same_bits(found[i], expected[i]));
    }
  });
}

TEST_CASE("table: a kernel agrees with its op's decomposition") {
  for_each_case([](const Row& row, const Case& inputs) {
    const Tensors by_kernels = result_and_gradients(row, draw_leaves(row, inputs, DType::f32));
    const detail::ScopedValue decomposing(detail::context.decomposes, true);
    check_all_close(result_and_gradients(row, draw_leaves(row, inputs, DType::f32)), by_kernels, 1e-4);
  });
}

TEST_CASE("table: bad inputs are refused with a clear message") {
  for (const Row& row : table()) {
    for (const Refusal& refusal : row.refusals) {
      INFO("row '", row.name, "'");
      CHECK(refuses([&] { run(row, draw(refusal.inputs, DType::f32)); }, {refusal.message}));
    }
  }
}

class OpsSeen final : public detail::Observer {
 public:
  void ran(const detail::Op& op, detail::Inputs /*inputs*/, detail::Inputs /*results*/) override {
    ops.insert(&op);
  }
  void differentiated(const detail::Op& /*op*/, detail::Inputs /*input_grads*/) override {}
  std::set<const detail::Op*> ops;
};

TEST_CASE("table: every op is registered, and run by some row" *
          doctest::skip(std::getenv("SPOOL_ROWS") != nullptr)) {
  OpsSeen seen;
  {
    const detail::ScopedValue observing(detail::context.observer, &seen);
    for_each_case([](const Row& row, const Case& inputs) {
      result_and_gradients(row, draw_leaves(row, inputs, DType::f32));
      if (row.all_floats) run(row, draw_leaves(row, inputs, DType::bf16));
      if (has_f64_derivatives(row, inputs)) check_along_directions(row, inputs, true);
    });
  }
  std::string without_row;
  for (const detail::Op* op : detail::OpRegistration::all()) {
    if (seen.ops.erase(op) == 0) without_row += std::string(op->name) + " ";
  }
  CHECK(without_row == "");
  std::string unregistered;
  for (const detail::Op* op : seen.ops) unregistered += std::string(op->name) + " ";
  CHECK(unregistered == "");
}

}  // namespace
}  // namespace spool::test
