// The backward pass of a loop over parts of one tensor.
#include <spool/spool.hpp>

#include "core/internal/context.hpp"
#include "core/internal/tensor_impl.hpp"
#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

using TakePart = std::function<Tensor(const Tensor& x, int64_t i)>;

Tensor id_of(int64_t i) { return full({1}, i, DType::i64); }

std::vector<std::pair<std::string, TakePart>> ways_to_take_a_row() {
  const TakePart by_select = [](const Tensor& x, int64_t i) { return select(x, 0, i); };
  const TakePart by_gather = [](const Tensor& x, int64_t i) { return gather(x, id_of(i), 0); };
  const TakePart by_dense = [](const Tensor& x, int64_t i) { return embedding(x, id_of(i)); };
  const TakePart by_sparse = [](const Tensor& x, int64_t i) {
    return embedding(x, id_of(i), {.sparse_grad = true});
  };
  const TakePart by_turns = [=](const Tensor& x, int64_t i) {
    return (i % 3 == 0 ? by_sparse : i % 3 == 1 ? by_select : by_dense)(x, i);
  };
  return {{"select", by_select},
          {"gather", by_gather},
          {"dense", by_dense},
          {"sparse", by_sparse},
          {"mixed", by_turns}};
}

/// The sum of the cubes of x, row by row, `rounds` times.
Tensor cubes_by_rows(const TakePart& take, const Tensor& x, int64_t rounds = 1) {
  Tensor total = zeros({}, x.dtype());
  for (int64_t i = 0; i < rounds * x.size(0); ++i) total = total + sum(pow(take(x, i % x.size(0)), 3));
  return total;
}

/// Counts the elements of kernels' new results, also in a recording.
class ElementsWritten final : public detail::Observer {
 public:
  void ran(const detail::Op& op, detail::Inputs /*inputs*/, detail::Inputs results) override {
    for (size_t i = op.updates; i < results.size() && op.choose != nullptr; ++i)
      count += detail::impl(results[i]).type.numel;
  }
  void differentiated(const detail::Op& /*op*/, detail::Inputs /*input_grads*/) override {}
  int64_t count = 0;
};

TEST_CASE("loops: four times the rows cost about four times as much, not sixteen") {
  for (const auto& way : ways_to_take_a_row()) {
    for (const bool compiled : {false, true}) {
      INFO(way.first, compiled ? ", compiled" : "");
      const auto written = [&](int64_t rows) {
        const Tensor x = rand({rows, 8}).requires_grad_();
        const auto gradient = [&] { return grad(cubes_by_rows(way.second, x), {x})[0].to_dense(); };
        ElementsWritten elements;
        const detail::ScopedValue observing(detail::context.observer, &elements);
        CHECK(is_close(compiled ? compile(gradient)() : gradient(), 3 * square(x)));
        return elements.count;
      };
      CHECK(written(128) < 6 * written(32));
    }
  }
}

TEST_CASE("loops: parts that overlap add up, behind a leaf or an op, in derivatives of each order") {
  for (const auto& way : ways_to_take_a_row()) {
    INFO(way.first);
    const Tensor x = rand({7, 2}).to(DType::f64).requires_grad_(), y = x * 2;
    const Tensor loss = cubes_by_rows(way.second, x, 3) + cubes_by_rows(way.second, y, 2);
    const std::vector<Tensor> first = grad(loss, {x, y}, {.create_graph = true});
    CHECK(is_close(first[0].to_dense(), 57 * square(x), 1e-13));
    CHECK(is_close(first[1].to_dense(), 6 * square(y), 1e-13));
    const Tensor weights = rand({7, 2}).to(DType::f64);
    CHECK(is_close(grad(sum(first[0].to_dense() * weights), {x})[0].to_dense(), 114 * x * weights, 1e-13));
  }
}

TEST_CASE("loops: the seed is not written to, padding gets no gradient, and a sparse total stays sparse") {
  const Tensor x = ones({3, 1}).requires_grad_(), seed = ones({3, 1}), ids = longs({1, 2, 2});
  const Tensor rows = embedding(x, ids, {.padding_idx = 1});
  (x + (rows + slice(x, 0, 0, 1))).backward(seed);
  CHECK(has_values(x.grad(), {4, 1, 3}));
  CHECK(has_values(seed, {1, 1, 1}));
  CHECK(grad(cubes_by_rows(ways_to_take_a_row()[3].second, x, 2), {x})[0].is_sparse());
}

}  // namespace
}  // namespace spool::test
