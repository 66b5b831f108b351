// Between a pattern and a dense tensor: reading at its places, adding into them, and the sums built on that.
#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/dtypes.hpp"
#include "ops/internal/elementwise.hpp"
#include "ops/internal/kernels/sizes.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/sparse/kernels/sparse.hpp"
#include "ops/sparse/pattern.hpp"
#include "ops/sparse/rows.hpp"

namespace spool::detail::sparse {
namespace {

/// Pairs the values of a pattern (inputs 1 and 2) with the elements of a dense tensor (input 0).
class Places {
 public:
  /// `writes`: threads must not meet at an element that is broadcast.
  Places(const Call& call, bool writes) : form_(call.attrs.as<Form>()) {
    strides_ = broadcast_strides(call.in(0), form_.shape);
    const int64_t elements = form_.values_shape(call.in(2).numel).numel();
    if (!writes || strides_[form_.dim] != 0)
      workers_ = workers_for(form_.is_csr() ? 3 * elements : elements / 4);
    if (form_.is_csr()) return;
    index_stride_ = strides_[form_.dim];
    strides_ = strides_.erased(form_.dim);
    slice_ = form_.shape.erased(form_.dim);
    if (slice_.empty()) slice_ = strides_ = {1};
  }

  /// Calls one(value, element) for each entry of CSR, and run(value, element, count, stride) for each
  /// innermost run of a slice. The first two arguments are offsets.
  template <class One, class Run>
  void visit(const Buffers& b, const One& one, const Run& run) const {
    const int64_t* extent = b.in<int64_t>(1);
    const int64_t* indices = b.in<int64_t>(2);
    if (!form_.is_csr()) return visit_slices(*extent, indices, run);
    share_rows(workers_, form_.shape[0], extent, [&](int64_t begin, int64_t end) {
      const int64_t col_stride = strides_[1];
      for (int64_t row = begin; row < end; ++row) {
        const int64_t start = row * strides_[0];
        for (int64_t e = extent[row], last = extent[row + 1]; e < last; ++e)
          one(e, start + indices[e] * col_stride);
      }
    });
  }

 private:
  void visit_slices(int64_t count, const int64_t* indices,
                    Callback<void, int64_t, int64_t, int64_t, int64_t> run) const {
    const int64_t width = slice_.numel();
    parallel_for(workers_, count, [&](int64_t begin, int64_t end, int) {
      for (int64_t e = begin; e < end; ++e) {
        for (int64_t done = 0, runs = 0; done < width; done += slice_.back(), ++runs) {
          int64_t element = indices[e] * index_stride_;
          for (int64_t dim = slice_.rank() - 2, rest = runs; rest > 0; rest /= slice_[dim--]) {
            element += rest % slice_[dim] * strides_[dim];
          }
          run(e * width + done, element, slice_.back(), strides_.back());
        }
      }
    });
  }

  Form form_;
  Shape strides_;  ///< Of the dense tensor; if the pattern is sliced, within one slice.
  Shape slice_;
  int64_t index_stride_ = 0;
  int workers_ = 1;
};

void check_sample(const Call& call, ResultTypes& results) {
  results.add(call.attrs.as<Form>().values_shape(call.in(2).numel), call.in(0).dtype);
}

void choose_sample(const Call& call, Kernel& kernel) {
  const Places places(call, false);
  visit_bits(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([places](const Buffers& b) {
      const T* dense = b.in<T>(0);
      T* out = b.out<T>();
      places.visit(
          b, [=](int64_t value, int64_t element) { out[value] = dense[element]; },
          [=](int64_t value, int64_t element, int64_t count, int64_t stride) {
            for (int64_t i = 0; i < count; ++i) out[value + i] = dense[element + i * stride];
          });
    });
  });
}

void sample_backward(Backward& b) {
  const Pattern pattern = saved_pattern(b);
  const Tensor gradient = assemble(pattern, b.grad());
  b.set(0, b.shape(0) == pattern.form.shape ? gradient : sum_to(gradient, b.shape(0)));
}

template <class T>
void choose_scatter_as(const Call& call, Kernel& kernel, void (*add_run)(T*, const T*, int64_t)) {
  kernel.set([places = Places(call, true), add_run](const Buffers& b) {
    const T* values = b.in<T>(3);
    T* dense = b.out<T>();
    places.visit(
        b, [=](int64_t value, int64_t element) { dense[element] += values[value]; },
        [=](int64_t value, int64_t element, int64_t count, int64_t stride) {
          if (stride == 1 && add_run != nullptr) return add_run(dense + element, values + value, count);
          for (int64_t i = 0; i < count; ++i) dense[element + i * stride] += values[value + i];
        });
  });
}

void choose_scatter(const Call& call, Kernel& kernel) {
  // Unsigned, so that integers wrap around.
  if (call.in(0).dtype == DType::i64) return choose_scatter_as<uint64_t>(call, kernel, nullptr);
  visit_floating(call.in(0).dtype,
                 [&]<class T>(T) { choose_scatter_as<T>(call, kernel, kernels::sparse_kernels(T{}).add); });
}

void check_total(const Call& call, ResultTypes& results) {
  require_floating(call.name(), call.in(0).dtype);
  results.add({}, call.in(0).dtype);
}

void choose_total(const Call& call, Kernel& kernel) {
  constexpr int64_t block = 2048;  // Fixed, so that the bits are. Blocks add up in f64, so sums do not drift.
  const int64_t width = call.in(0).shape.erased(0).numel();
  const int64_t last_of_extent = call.in(1).numel - 1;
  const int workers = workers_for(call.in(0).numel / 16);
  kernel.scratch_bytes = (call.in(0).numel / block + 1) * size_of(DType::f64);
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    const auto& table = kernels::sparse_kernels(T{});
    kernel.set(
        [=, squares = call.attrs.as<int64_t>() != 0, sum = table.sum, dot = table.dot](const Buffers& b) {
          const int64_t count = b.in<int64_t>(1)[last_of_extent] * width;
          const int64_t blocks = divide_up(count, block);
          auto* sums = static_cast<double*>(b.scratch);
          parallel_for(workers, blocks, [&](int64_t begin, int64_t end, int) {
            for (int64_t i = begin; i < end; ++i) {
              const T* from = b.in<T>(0) + i * block;
              const int64_t size = std::min(+block, count - i * block);
              sums[i] = squares ? dot(from, from, size) : sum(from, size);
            }
          });
          double total = 0;
          for (int64_t i = 0; i < blocks; ++i) total += sums[i];
          *b.out<T>() = static_cast<T>(total);
        });
  });
}

/// The dtype, among those that scatter_op takes, that holds every value of `dtype`.
DType scatter_dtype(DType dtype) {
  return !is_floating(dtype) ? DType::i64 : is_half(dtype) ? DType::f32 : dtype;
}

void scatter(const Tensor& dense, const Tensor& x) {
  const Pattern pattern = pattern_of(x);
  apply_op(scatter_op, {dense, pattern.extent, pattern.indices, impl(x).parts.values.to(dense.dtype())},
           pattern.form);
}

struct SumAttrs {
  Form form;
  Shape shape;
};

// (x, extent, indices, a dense tensor to start from or absent) -> dense
TensorList compose_sum(Inputs inputs, const Attrs& attrs) {
  const Tensor& x = inputs[0];
  const Shape& shape = attrs.as<SumAttrs>().shape;
  const bool reduces = shape != x.shape();
  const bool floating = is_floating(x.dtype());
  if (shape.empty() && floating) return {apply_op(total_op, {impl(x).parts.values, inputs[1]}, int64_t{0})};
  // A running sum in f32 would stall at 2^24.
  const DType dtype = reduces && floating ? DType::f64 : scatter_dtype(x.dtype());
  const Tensor sums = inputs[3].defined() ? inputs[3].to(dtype).clone() : zeros(shape, dtype, x.device());
  scatter(sums, x);
  return {sums.to(x.dtype())};
}

void sum_backward(Backward& b) {
  if (b.wants(0)) b.set(0, restricted(b.grad(), {b.attrs().as<SumAttrs>().form, b.input(1), b.input(2)}));
  if (b.wants(3)) b.set(3, b.grad());
}

constexpr Op sum_op = composed_op("sparse_sum", compose_sum, sum_backward, bits(1, 2));

Tensor sum_onto(const Tensor& start, const Tensor& x, const Shape& shape) {
  const Pattern pattern = pattern_of(x);
  return apply_op(sum_op, {x, pattern.extent, pattern.indices, start}, SumAttrs{pattern.form, shape});
}

}  // namespace

constexpr Op sample_op{.name = "sparse_sample",
                       .check = check_sample,
                       .choose = choose_sample,
                       .backward = sample_backward,
                       .saves_inputs = bits(1, 2),
                       .strided = true,
                       .keeps_half = true,
                       .any_length = true};
constexpr Op scatter_op{.name = "sparse_scatter",
                        .check = check_like_input,
                        .choose = choose_scatter,
                        .updates = 1,
                        .strided = true,
                        .any_length = true};
constexpr Op total_op = entries_op("sparse_total", check_total, choose_total);
const OpRegistration sparse_dense_ops{&sample_op, &scatter_op, &total_op, &sum_op};

Tensor sum_to(const Tensor& x, const Shape& shape) { return sum_onto({}, x, shape); }

Tensor add_to_dense(const Tensor& dense, const Tensor& x) { return sum_onto(dense, x, x.shape()); }

Tensor sum(const Tensor& x, const DimList& dims, bool keepdim) {
  const Shape shape = x.shape();
  const DimSet summed("sum", dims, shape.rank());
  const Shape kept = summed.reduced(shape, true);
  const Shape dropped = summed.reduced(shape, false);
  const Tensor sums = sum_to(is_floating(x.dtype()) ? x : x.to(DType::i64), dropped.empty() ? dropped : kept);
  return reshape(sums, keepdim ? kept : dropped);
}

Tensor sum_of_squares(const Tensor& x) {
  const SparseParts& parts = impl(x).parts;
  return apply_op(total_op, {parts.values.to(scatter_dtype(x.dtype())), parts.extent}, int64_t{1});
}

void add_into(const Tensor& dense, const Tensor& x) {
  if (dense.is_sparse() || dense.shape() != x.shape()) {
    fail("add_", "a sparse tensor of shape {} needs a dense target of that shape, got a {} one of {}",
         x.shape(), dense.is_sparse() ? "sparse" : "dense", dense.shape());
  }
  const NoGrad no_history;
  if (dense.dtype() == scatter_dtype(dense.dtype())) return scatter(dense, x);
  dense.copy_(sparse::add(dense, x));
}

}  // namespace spool::detail::sparse
