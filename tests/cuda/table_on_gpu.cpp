// Every row of the op table, on the GPU.
#include <algorithm>

#include "tests/cuda/devices.hpp"
#include "tests/table/driver.hpp"

namespace spool::test {
namespace {

/// docs/reference/cuda.md lists the same.
constexpr const char* ops_without_kernel[] = {"sparse_csr_product",
                                              "quantize_by",
                                              "int8_linear",
                                              "int8_conv2d",
                                              "int8_max_pool2d",
                                              "int8_fixed_linear",
                                              "int8_fixed_conv2d",
                                              "int8_add",
                                              "int8_avg_pool2d",
                                              "linalg::solve",
                                              "linalg::solve_triangular",
                                              "linalg::det",
                                              "linalg::cholesky",
                                              "linalg::eigh",
                                              "linalg::qr",
                                              "linalg::svd"};

/// Lets `check` fail only for want of one of those kernels, or of the kernel for `lacking_dtype`.
void for_each_case_with_kernels(const std::function<void(const Row&, const Case&)>& check,
                                const std::string& lacking_dtype = "no dtype") {
  for_each_case([&](const Row& row, const Case& inputs) {
    try {
      check(row, inputs);
    } catch (const Error& error) {
      const std::string message = error.what();
      const auto is_lacking = [&](const std::string& op) {
        return message.starts_with(op + ": has no CUDA kernel;");
      };
      if (std::ranges::none_of(ops_without_kernel, is_lacking) &&
          message.find("has no CUDA kernel for " + lacking_dtype) == std::string::npos) {
        throw;
      }
    }
  });
}

void check_row_agrees(const Row& row, const Case& inputs, DType dtype, double tolerance) {
  const Tensors leaves = draw_leaves(row, inputs, dtype);
  const Tensors on_gpu = moved(leaves);
  check_agree(result_and_gradients(row, on_gpu), result_and_gradients(row, leaves), tolerance);
  check_agree(on_gpu, leaves, 0);
}

TEST_CASE("cuda table: values and gradients agree with the CPU's" * needs_gpu()) {
  for_each_case_with_kernels(
      [](const Row& row, const Case& inputs) { check_row_agrees(row, inputs, DType::f32, 2e-5); });
}

TEST_CASE("cuda table: halves agree too, and f64 agrees or is refused" * needs_gpu()) {
  for_each_case_with_kernels([](const Row& row, const Case& inputs) {
    if (!row.all_floats) return;
    check_row_agrees(row, inputs, DType::f16, 4e-3);
    check_row_agrees(row, inputs, DType::bf16, 3e-2);
  });
  for_each_case_with_kernels(
      [](const Row& row, const Case& inputs) {
        if (!row.all_floats) return;
        const bool stays_f64 = run(row, draw(inputs, DType::f64)).dtype() == DType::f64;
        check_row_agrees(row, inputs, DType::f64, stays_f64 ? 1e-10 : 2e-5);
      },
      "f64");
}

TEST_CASE("cuda table: second derivatives agree with the CPU's" * needs_gpu()) {
  for_each_case_with_kernels([](const Row& row, const Case& inputs) {
    if (!row.all_floats || !run(row, draw_leaves(row, inputs, DType::f32)).requires_grad()) return;
    Row gradients = row;
    gradients.call = [&](const Tensors& x) { return joined_gradients(row, x); };
    check_row_agrees(gradients, inputs, DType::f32, 1e-4);
  });
}

TEST_CASE("cuda table: strides and addresses make no difference" * needs_gpu()) {
  for_each_case_with_kernels([](const Row& row, const Case& inputs) {
    const Tensors leaves = moved(draw_leaves(row, inputs, DType::f32));
    const Tensors expected = result_and_gradients(row, leaves);
    for (int arrangement = 0; arrangement < arrangement_count; ++arrangement) {
      Tensors strided;
      for (const Tensor& leaf : leaves) strided.push_back(rearranged(leaf, arrangement));
      check_agree(result_and_gradients(row, strided), expected, 1e-5);
    }
  });
}

TEST_CASE("cuda table: a graph that is replayed on new inputs agrees with eager code" * needs_gpu()) {
  for_each_case_with_kernels([](const Row& row, const Case& inputs) {
    if (!row.recordable) return;
    const Tensors leaves = moved(draw_leaves(row, inputs, DType::f32));
    const auto step = compile([&] { return result_and_gradients(row, leaves); });
    for (const uint64_t seed : {1, 2}) {
      const Tensors values = draw(inputs, DType::f32, seed);
      for (size_t i = 0; i < leaves.size(); ++i) leaves[i].detach().copy_(values[i]);
      check_agree(step(), result_and_gradients(row, leaves), 1e-5);
    }
  });
}

TEST_CASE("cuda table: bad inputs get the CPU's messages" * needs_gpu()) {
  for (const Row& row : table()) {
    for (const Refusal& refusal : row.refusals) {
      INFO("row '", row.name, "'");
      CHECK(refuses([&] { run(row, moved(draw(refusal.inputs, DType::f32))); }, {refusal.message}));
    }
  }
}

}  // namespace
}  // namespace spool::test
