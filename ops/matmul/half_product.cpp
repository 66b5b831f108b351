// A product with a matrix of f16 or bf16 weights, of which no f32 copy is made.
#include <algorithm>

#include "core/internal/apply.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/kernels/sizes.hpp"
#include "ops/internal/matmul.hpp"
#include "ops/matmul/kernels/half_weights.hpp"

namespace spool::detail {
namespace {

/// With more rows of x, widening each weight once into the cache costs less than doing so for each row.
constexpr int64_t most_rows_in_registers = 4;

bool has_turned_weights(const Attrs& attrs) { return attrs.as<ProductAttrs>().transposes_b != 0; }

void check_half_product(const Call& call, ResultTypes& results) {
  results.add({call.in(0).shape[0], call.in(1).shape[has_turned_weights(call.attrs) ? 0 : 1]}, DType::f32);
}

void choose_half_product(const Call& call, Kernel& kernel) {
  const int64_t m = call.out().shape[0], n = call.out().shape[1], k = call.in(0).shape[1];
  const bool turned = has_turned_weights(call.attrs);
  const kernels::HalfKernels run = kernels::half_kernels(call.in(1).dtype == DType::bf16);
  kernel.multiply_adds = m * n * k;
  if (m <= most_rows_in_registers) {
    kernel.set([=, workers = workers_for(m * n * k / 8)](const Buffers& b) {
      const kernels::HalfProduct product{
          b.in<float>(0), b.in<uint16_t>(1), b.in<float>(2), b.out<float>(), m, n, k};
      parallel_for(workers, n, [&](int64_t begin, int64_t end, int) {
        (turned ? run.by_dots : run.by_rows)(product, begin, end);
      });
    });
    return;
  }
  // A panel of columns fills a block of L2, in whole tiles of the f32 product.
  const int64_t width = std::min(n, std::max<int64_t>(kernels::l2_least / 4 / k / 64, 1) * 64);
  const int64_t panels = kernels::divide_up(n, width);
  const auto plan = [&](int64_t columns) {
    return kernels::Gemm({m, columns, k, {k, 1}, {turned ? 1 : columns, turned ? k : 1}, n});
  };
  const kernels::Gemm whole = plan(width), last = plan(n - (panels - 1) * width);
  const int workers = workers_for(whole.nanoseconds * panels);
  const int64_t for_product = std::max(whole.scratch_bytes, last.scratch_bytes);
  const int64_t stride = for_product + kernels::whole_lines(width * k * 4);
  kernel.scratch_bytes = workers * stride;
  kernel.set([=](const Buffers& b) {
    parallel_for(workers, panels, [&](int64_t begin, int64_t end, int worker) {
      std::byte* scratch = static_cast<std::byte*>(b.scratch) + worker * stride;
      auto* panel = reinterpret_cast<float*>(scratch + for_product);
      for (int64_t first = begin * width; first < end * width; first += width) {
        const int64_t columns = std::min(width, n - first);
        if (turned) run.widen(b.in<uint16_t>(1) + first * k, panel, columns * k);
        for (int64_t i = 0; i < k && !turned; ++i)
          run.widen(b.in<uint16_t>(1) + i * n + first, panel + i * columns, columns);
        const float* bias = b.in<float>(2) != nullptr ? b.in<float>(2) + first : nullptr;
        (columns == width ? whole : last)
            .run({.a = b.in<float>(0), .b = panel, .c = b.out<float>() + first, .column_bias = bias},
                 scratch);
      }
    });
  });
}

void half_product_backward(Backward& b) {
  const bool turned = has_turned_weights(b.attrs());
  const Tensor none;
  if (b.wants(0))
    b.set(0, apply_op(half_product_op, {b.grad(), b.input(1), none}, ProductAttrs{0, turned ? 0 : 1}));
  if (b.wants(1)) {
    const Tensor x = b.input(0);
    b.set(1, apply_op(product_op, {turned ? b.grad() : x, turned ? x : b.grad()}, ProductAttrs{1, 0}));
  }
  if (b.wants(2)) b.set(2, b.grad());
}

const OpRegistration half_product_registration{&half_product_op};

}  // namespace

constexpr Op half_product_op{.name = "matmul_half",
                             .check = check_half_product,
                             .choose = choose_half_product,
                             .decompose =
                                 [](Inputs in, const Attrs& attrs) {
                                   return apply_all(product_op, {in[0], in[1].to(DType::f32), in[2]}, attrs);
                                 },
                             .backward = half_product_backward,
                             .saves_inputs = bits(0, 1),
                             .keeps_half = true};

}  // namespace spool::detail
