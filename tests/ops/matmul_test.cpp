// What the op table does not see of the products: copies, shared-out batches and special values.
#include <spool/ops/create.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <limits>
#include <string>

#include "core/internal/context.hpp"
#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

/// The ops with a kernel that `action` runs, in order.
std::string kernels_run_by(const std::function<void()>& action) {
  struct Names : detail::Observer {
    void ran(const detail::Op& op, detail::Inputs /*inputs*/, detail::Inputs /*results*/) override {
      if (op.choose != nullptr) all += std::string(op.name) + " ";
    }
    void differentiated(const detail::Op& /*op*/, detail::Inputs /*input_grads*/) override {}
    std::string all;
  } names;
  const detail::ScopedValue<detail::Observer*> observing(detail::context.observer, &names);
  action();
  return names.all;
}

TEST_CASE("matmul: neither a transposed parameter nor its gradient is copied") {
  const Tensor x = randn({2, 5, 7}), seed = randn({2, 5, 3}), w = randn({3, 7}).requires_grad_();
  CHECK(kernels_run_by([&] { linear(x, w).backward(seed); }) == "matmul matmul ");
  const Tensor expected = w.grad();
  w.set_grad({});
  CHECK(kernels_run_by([&] { matmul(x, transpose(w, 0, 1)).backward(seed); }) == "matmul matmul ");
  CHECK(w.grad().is_contiguous());
  CHECK(same_bits(w.grad(), expected));
}

TEST_CASE("matmul: split heads are read where they lie") {
  const Tensor heads = transpose(randn({2, 5, 3, 8}), 1, 2);
  CHECK(kernels_run_by([&] { matmul(heads, transpose(heads, 2, 3)); }) == "matmul ");
}

TEST_CASE("matmul: a batch gives the same bits however it is shared out") {
  for (const int64_t count : {1, 2, 3, 41}) {
    const Tensor a = randn({count, 21, 37}), b = randn({count, 37, 45});
    const Tensor expected = matmul(a, b);
    for (int workers = 2; workers <= 5; ++workers) {
      const ForcedWorkers forced(workers);
      CHECK(same_bits(matmul(a, b), expected));
    }
  }
}

TEST_CASE("matmul: an infinity reaches its own row and no other") {
  const float infinity = std::numeric_limits<float>::infinity();
  for (const int64_t rows : {2, 19}) {
    for (int64_t place = 0; place < 21; ++place) {
      const Tensor x = ones({rows, 21});
      x.data<float>()[place] = infinity;
      std::vector<double> expected(static_cast<size_t>(rows * 11), 21);
      std::fill_n(expected.begin(), 11, infinity);
      CHECK(has_values(linear(x, ones({11, 21})), expected));
      CHECK(has_values(matmul(x, ones({21, 11})), expected));
    }
  }
}

TEST_CASE("matmul: undefined operands are refused") {
  CHECK(refuses([] { matmul(ones({2}), {}); }, {"matmul", "undefined"}));
  CHECK(refuses([] { linear(ones({2}), {}); }, {"linear", "undefined"}));
}

}  // namespace
}  // namespace spool::test
