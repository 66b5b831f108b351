// The windows of convolutions and of pooling, and the pooling ops.
#include <algorithm>

#include "targets/c/emitter.hpp"

namespace spool::detail::c {
namespace {

/// The fields `rows` and `columns`.
std::string window_axes(Size2d image, Size2d result, const Windows& windows) {
  const auto axis = [&](int64_t Size2d::*side) {
    // The kernels count in i32.
    constexpr int64_t limit = 1 << 14;
    const int64_t largest = std::max({windows.stride.*side, windows.padding.*side, windows.dilation.*side});
    if (largest > limit)
      fail(who, "a window's stride, padding and dilation may be up to {}, got {}", limit, largest);
    return fmt::format(
        "{{.size = {}, .windows = {}, .taps = {}, .stride = {}, .padding = {}, .dilation = {}}}", image.*side,
        result.*side, windows.size.*side, windows.stride.*side, windows.padding.*side,
        windows.dilation.*side);
  };
  return fmt::format(".rows = {}, .columns = {}", axis(&Size2d::height), axis(&Size2d::width));
}

void emit_pool(Emitter& emitter, const Instruction& instruction) {
  const std::string shape = pool_shape(emitter, instruction);
  const Value& in = instruction.inputs[0];
  const Value& out = instruction.results[0];
  const DType dtype = out.type.dtype;
  if (instruction.op == &max_pool_op)
    return emitter.call(typed("max_pool", dtype), shape, in, out, result(instruction, 1));
  if (instruction.op == &max_unpool_op)
    return emitter.call(typed("max_unpool", dtype), shape, in, input(instruction, 1), out);
  emitter.call(typed(instruction.op == &avg_pool_op ? "avg_pool" : "avg_unpool", dtype), shape, in, out);
}

}  // namespace

std::string conv_fields(const ConvAttrs& attrs, const Shape& image, int64_t filters) {
  const std::string axes =
      window_axes(attrs.image, attrs.result, {attrs.window, attrs.stride, attrs.padding, attrs.dilation});
  return fmt::format(".batch = {}, .channels = {}, .filters = {}, .groups = {}, {}", image[0], image[1],
                     filters, attrs.groups, axes);
}

std::string conv_shape(Emitter& emitter, const ConvAttrs& attrs, const Shape& image, int64_t filters) {
  return emitter.constant("conv_shape", "shape", conv_fields(attrs, image, filters));
}

std::string pool_fields(const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<PoolAttrs>();
  const Shape& shape = instruction.inputs[0].type.shape;
  return fmt::format(".planes = {}, {}, .counts_padding = {:d}, .adaptive = {:d}", shape[0] * shape[1],
                     window_axes(attrs.image, attrs.result, attrs.windows),
                     attrs.averaging == Averaging::with_padding, attrs.averaging == Averaging::adaptive);
}

std::string pool_shape(Emitter& emitter, const Instruction& instruction) {
  return emitter.constant("pool_shape", "shape", pool_fields(instruction));
}

CKernels pool_kernels() {
  return {{&max_pool_op, emit_pool},
          {&max_unpool_op, emit_pool},
          {&avg_pool_op, emit_pool},
          {&avg_unpool_op, emit_pool}};
}

}  // namespace spool::detail::c
