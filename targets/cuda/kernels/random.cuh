// Random draws and dropout. The key comes from the host, so a seed gives the CPU's numbers.
#pragma once
#include "ops/internal/random.hpp"
#include "targets/cuda/kernels/elements.cuh"

namespace spool::detail::gpu {
namespace {

void run_draw(Job& job) {
  const int64_t* key = job.in<int64_t>(0);
  const Elements out = result_of(job);
  const bool normal = &job.call.op == &randn_op;
  const int64_t low = job.call.attrs.as<RandomAttrs>().low;
  const uint64_t range = job.call.attrs.as<RandomAttrs>().range;
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t place) {
    using namespace formulas;
    const uint64_t stream = random_stream(key);
    const auto i = static_cast<uint64_t>(place);
    if (out.dtype == DType::f32) {
      out.at<float>(place) = normal ? randn_f32(stream, i) : rand_f32(stream, i);
    } else if (out.dtype == DType::f64) {
      out.at<double>(place) = normal ? randn_f64(stream, i) : rand_f64(stream, i);
    } else {
      out.at<int64_t>(place) = randint_i64(stream, i, low, range);
    }
  });
}

void run_dropout(Job& job) {
  const float* x = job.in<float>(0);
  const int64_t* key = job.in<int64_t>(1);
  float* out = job.out<float>();
  const auto threshold = static_cast<int32_t>(job.call.attrs.as<DropoutAttrs>().threshold);
  const auto scale = static_cast<float>(job.call.attrs.as<DropoutAttrs>().scale);
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) {
    out[i] =
        formulas::dropout_f32(x[i], formulas::random_stream(key), static_cast<uint64_t>(i), threshold, scale);
  });
}

constexpr KernelRow random_kernels[] = {
    {&rand_op, run_draw}, {&randn_op, run_draw}, {&randint_op, run_draw}, {&dropout_op, run_dropout}};

}  // namespace
}  // namespace spool::detail::gpu
