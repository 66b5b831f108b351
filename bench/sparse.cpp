// What sparse tensors cost: by nnz, against dense ones, and by the size of a table. Name a part to run it
// alone.
#include <spool/spool.hpp>

#include <cstdio>
#include <string_view>

#include "bench/timing.hpp"

using namespace spool;

namespace {

template <class Call>
double timed(const Call& call) {
  return bench::microseconds(call, 4);
}

Tensor with_density(const Shape& shape, double density) {
  return where(rand(shape) < density, randn(shape), 0);
}

void relu_backward_by_nnz() {
  const Shape shape{1024, 1024};
  const Tensor dense = randn(shape);
  const Tensor other = randn(shape);
  std::printf("relu_backward on 1024 x 1024, us (ns per entry); dense/dense %.1f\n",
              timed([&] { relu_backward(dense, other); }));
  std::printf("%8s %8s %18s %18s %18s\n", "density", "nnz", "dense/CSR", "CSR/dense", "CSR/CSR");
  for (const double density : {0.0, 0.001, 0.01, 0.1}) {
    const Tensor x = with_density(shape, density).to_sparse();
    const Tensor dout = with_density(shape, density).to_sparse();
    const auto entries = static_cast<double>(x.nnz());
    std::printf("%7.1f%% %8.0f", 100 * density, entries);
    for (const double us :
         {timed([&] { relu_backward(dense, dout); }), timed([&] { relu_backward(x, dense); }),
          timed([&] { relu_backward(x, dout); })}) {
      std::printf(" %10.1f (%5.1f)", us, entries > 0 ? 1e3 * us / entries : 0);
    }
    std::printf("\n");
  }
}

void turning_density() {
  const Shape shape{256, 2048};
  const Tensor weight = randn({shape[1], 64}).requires_grad_();
  const Tensor by_column = randn({64, shape[1]}).requires_grad_();
  const Tensor dout = randn(shape);
  const auto times = [&](const Tensor& x) {
    return std::array{timed([&] { grad(sum(matmul(x, weight)), {weight}); }),
                      timed([&] { grad(sum(linear(x, by_column)), {by_column}); }),
                      timed([&] { relu_backward(x, dout); })};
  };
  const std::array dense = times(randn(shape));
  std::printf(
      "CSR time over dense time on 256 x 2048; products go to 64 columns, with the weight's gradient\n");
  std::printf("%8s %8s %8s %14s\n", "density", "matmul", "linear", "relu_backward");
  for (const double density : {0.02, 0.05, 0.1, 0.15, 0.2, 0.4}) {
    const std::array sparse = times(with_density(shape, density).to_sparse());
    std::printf("%7.0f%% %8.2f %8.2f %14.2f\n", 100 * density, sparse[0] / dense[0], sparse[1] / dense[1],
                sparse[2] / dense[2]);
  }
}

/// The time of a step whose first layer is `features(x, table)`, over batches from `draw`.
template <class Draw, class Features>
void print_step_times(int64_t rows, int64_t batch, const Draw& draw, const Features& features) {
  const Tensor table = full({rows, 64}, 0.01).requires_grad_();
  const Tensor head = (randn({4, 64}) / 8).requires_grad_();
  optim::SGD sgd({table, head}, {.lr = 0.02});
  const auto eager = [&](const Tensor& x, const Tensor& labels) {
    sgd.zero_grad();
    cross_entropy(linear(relu(features(x, table)), head), labels).backward();
    sgd.step();
  };
  const auto compiled = compile(eager);
  std::vector<Tensor> inputs(16);
  for (Tensor& x : inputs) x = draw();
  const Tensor labels = randint(0, 4, {batch});
  size_t next = 0;
  std::printf(" %10.1f", timed([&] { eager(inputs[next++ % inputs.size()], labels); }));
  std::printf(" %10.1f", timed([&] { compiled(inputs[next++ % inputs.size()], labels); }));
}

void step_by_table_size() {
  std::printf("an SGD step on a table 64 wide, us: embedding of 512 ids, and CSR of 128 x 50 entries\n");
  std::printf("%8s %10s %10s %10s %10s\n", "rows", "embedding", "compiled", "CSR", "compiled");
  for (const int64_t rows : {100'000, 1'000'000}) {
    std::printf("%8ld", static_cast<long>(rows));
    print_step_times(
        rows, 512, [&] { return randint(0, rows, {512}); },
        [](const Tensor& ids, const Tensor& table) { return embedding(table, ids, {.sparse_grad = true}); });
    print_step_times(
        rows, 128,
        [&] {
          return sparse_coo(randint(0, 128, {6400}), randint(0, rows, {6400}), rand({6400}), {128, rows});
        },
        [](const Tensor& x, const Tensor& table) { return matmul(x, table); });
    std::printf("\n");
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view part = argc > 1 ? argv[1] : "";
  set_num_threads(1);
  manual_seed(1);
  if (part.empty() || part == "relu") relu_backward_by_nnz();
  if (part.empty() || part == "density") turning_density();
  if (part.empty() || part == "table") step_by_table_size();
}
