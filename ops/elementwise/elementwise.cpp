#include "ops/internal/elementwise.hpp"

#include <spool/ops/create.hpp>

#include <algorithm>

#include "core/internal/parallel.hpp"
#include "ops/elementwise/kernels/stream.hpp"

namespace spool::detail {
namespace {

/// Threads get whole cache lines.
constexpr int64_t grain = 64;

void choose_contiguous(const Call& call, Kernel& kernel) {
  const kernels::BlockStep step = step_of(call);
  const int64_t count = call.out().numel;
  const int workers = workers_for(count / 4);
  if (workers == 1) {
    kernel.set([=](const Buffers& buffers) {
      step.function(buffers.results[0], buffers.inputs, count, step.parameters);
    });
    return;
  }
  const size_t input_count = call.inputs.size();
  std::array<int64_t, max_elementwise_inputs> input_bytes{};
  for (size_t i = 0; i < input_count; ++i) input_bytes[i] = size_of(call.in(i).dtype);
  const int64_t result_bytes = size_of(call.out().dtype);
  kernel.set([=](const Buffers& buffers) {
    parallel_for(workers, (count + grain - 1) / grain, [&](int64_t begin, int64_t end, int /*worker*/) {
      const int64_t first = begin * grain;
      const void* in[max_elementwise_inputs] = {};
      for (size_t i = 0; i < input_count; ++i) in[i] = buffers.in<std::byte>(i) + first * input_bytes[i];
      step.function(buffers.out<std::byte>() + first * result_bytes, in, std::min(end * grain, count) - first,
                    step.parameters);
    });
  });
}

struct OneStep {
  explicit OneStep(const Call& call) : step(step_of(call)), input_count(call.inputs.size()) {
    for (size_t i = 0; i < input_count; ++i) {
      walks[i] = walk_of(call.in(i), call.out().shape);
      step.inputs[i] = static_cast<uint8_t>(i);
    }
    walks[input_count] = walk_of(call.out(), call.out().shape);
    step.result = static_cast<uint8_t>(input_count);
  }
  kernels::BlockProgram program() const {
    return {{walks, input_count + 1}, input_count, input_count + 1, {&step, 1}};
  }

  kernels::BlockStep step;
  size_t input_count;
  kernels::Walk walks[max_elementwise_inputs + 1];
};

}  // namespace

kernels::Walk walk_of(const Operand& operand, const Shape& shape) {
  return {shape.begin(), broadcast_strides(operand, shape).begin(), shape.rank(), size_of(operand.dtype)};
}

kernels::BlockStep step_of(const Call& call) {
  kernels::BlockStep step{.function = call.op.block(call)};
  const std::span<const std::byte> settings = call.attrs.bytes();
  std::memcpy(step.parameters, settings.data(), std::min(settings.size(), sizeof(step.parameters)));
  return step;
}

Shape broadcast_inputs(const Call& call) {
  Shape shape = call.in(0).shape;
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    if (!call.has(i)) fail(call.name(), "got an undefined tensor");
    if (call.in(i).shape != shape) shape = broadcast_shapes(call.name(), shape, call.in(i).shape);
  }
  return shape;
}

void check_elementwise(const Call& call, ResultTypes& results) {
  const Shape shape = broadcast_inputs(call);
  results.add(shape, call.inputs.back()->dtype);
}

void check_like_input(const Call& call, ResultTypes& results) {
  results.add(call.in(0).shape, call.in(0).dtype);
}

void choose_elementwise(const Call& call, Kernel& kernel) {
  const auto is_flat = [&](const Operand* operand) {
    return operand->contiguous && operand->numel == call.out().numel;
  };
  const bool streams = call.out().numel * size_of(call.out().dtype) >= kernels::least_streamed_bytes;
  if (call.out().contiguous && !streams && std::ranges::all_of(call.inputs, is_flat))
    return choose_contiguous(call, kernel);
  const OneStep one(call);
  const kernels::BlockSchedule schedule(one.program(), call.out().numel);
  kernel.scratch_bytes = schedule.scratch_bytes();
  kernel.set([=](const Buffers& buffers) { schedule.run(one.program(), buffers); });
}

Tensor apply_in_place(const Op& op, const Tensor& target, Inputs inputs, const Attrs& attrs) {
  if (!check_writable(op.name, target, inputs)) {
    apply_into(op, target, inputs, attrs);
    return target;
  }
  // The backward rule may need the values that are about to be overwritten.
  const Tensor earlier = op.saves_inputs != 0 ? target.clone() : target;
  TensorList operands;
  for (size_t i = 0; i < inputs.size(); ++i)
    operands.push_back(inputs[i].is_same(target) ? earlier : inputs[i]);
  const Tensor result = apply_op(op, operands, attrs);
  require_fit(op.name, target, result);
  return target.copy_(result);
}

Tensor scalar_like(const Tensor& like, Number value) {
  return like.device() == Device::cpu ? constant(value, like.dtype())
                                      : full({}, value, like.dtype(), like.device());
}

}  // namespace spool::detail
