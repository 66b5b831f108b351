// A buffer of [batch, channels, pixels] becomes one of [batch, pixels, channels]. Only the strides and
// offsets of its views change, so no instruction is added, and each still means what it meant.
#include <algorithm>
#include <numeric>

#include "compiler/internal/fused.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/int8.hpp"
#include "ops/internal/quantize.hpp"
#include "targets/c/int8/int8.hpp"

namespace spool::detail::c {
namespace {

using ImageAxes = std::array<int64_t, 3>;

bool takes_int8_images(const Op* op) {
  return op == &int8_conv_op || op == &fixed_conv_op || op == &int8_max_pool_op || op == &int8_avg_pool_op;
}

/// How many of the first inputs meet the result element by element. The emitter takes any strides for those.
size_t elementwise_inputs(const Instruction& instruction) {
  const Op* op = instruction.op;
  if (op == &int8_add_op) return 2;
  if (op == &map_codes_op || op == &quantize_by_op) return 1;
  return op->block != nullptr || op == &elementwise_chain_op ? instruction.inputs.size() : 0;
}

/// Nothing if a dim of the view runs from one axis into the next, as after flatten().
std::optional<Value> with_channels_last(const Value& view, const ImageAxes& sizes) {
  const ImageAxes before{sizes[1] * sizes[2], sizes[2], 1}, after{sizes[1] * sizes[2], 1, sizes[1]};
  ImageAxes last{};
  Value moved = view;
  moved.offset = 0;
  for (size_t axis = 0; axis < 3; ++axis) {
    last[axis] = view.offset / before[axis] % sizes[axis];
    moved.offset += last[axis] * after[axis];
  }
  Shape strides = broadcast_strides(view.type, view.type.shape);
  for (int64_t dim = 0; dim < strides.rank(); ++dim) {
    const size_t axis = strides[dim] >= before[0] ? 0 : strides[dim] >= before[1] ? 1 : 2;
    last[axis] += (view.type.shape[dim] - 1) * (strides[dim] / before[axis]);
    if (strides[dim] % before[axis] != 0 || last[axis] >= sizes[axis]) return std::nullopt;
    strides[dim] = strides[dim] / before[axis] * after[axis];
  }
  moved.type = Operand(view.type.shape, strides, view.type.dtype);
  return moved;
}

bool rows_follow_each_other(const Operand& images) {
  return images.shape[2] == 1 || images.shape[3] == 1 ||
         images.strides[2] == images.shape[3] * images.strides[3];
}

/// The i8 temporaries that some instruction sees whole, as images. A convolution's view of one counts first.
std::map<BufferId, ImageAxes> int8_images(const Graph& graph) {
  std::map<BufferId, ImageAxes> images;
  const auto note = [&](const Value& value) {
    if (value.type.dtype != DType::i8 || value.type.rank() < 3 || value.type.numel == 0) return;
    if (graph.buffers[value.buffer].kind != Buffer::Kind::temporary || !graph.covers_buffer(value)) return;
    const AroundDim axes(value.type.shape, 1);
    if (axes.size > 1 && axes.inner > 1)
      images.try_emplace(value.buffer, ImageAxes{axes.outer, axes.size, axes.inner});
  };
  bool any = false;
  for (const Instruction& instruction : graph.code) {
    if (!takes_int8_images(instruction.op)) continue;
    any = true;
    note(instruction.inputs[0]);
    note(instruction.results[0]);
  }
  if (any) for_each_value(graph, note);
  return images;
}

void keep_movable(const Graph& graph, std::map<BufferId, ImageAxes>& images) {
  for (const Instruction& instruction : graph.code) {
    const bool as_images = takes_int8_images(instruction.op);
    const size_t free_inputs = as_images ? 1 : elementwise_inputs(instruction);
    const auto check = [&](const Value& value, bool is_free) {
      const auto found = images.find(value.buffer);
      if (found == images.end()) return;
      const std::optional<Value> moved =
          is_free && value.type.numel > 0 ? with_channels_last(value, found->second) : std::nullopt;
      if (!moved || (as_images && !rows_follow_each_other(moved->type))) images.erase(found);
    };
    for (size_t i = 0; i < instruction.inputs.size(); ++i) check(instruction.inputs[i], i < free_inputs);
    for (const Value& value : instruction.results)
      check(value, free_inputs > 0 || instruction.op == &fill_op);
  }
  for (const Value& output : graph.outputs) images.erase(output.buffer);
  for (const Undo& undo : graph.undo) images.erase(undo.saved.buffer);
}

/// Orders the dims of an elementwise instruction as they lie in memory, so that its loops merge.
void order_dims_by_result(Instruction& instruction) {
  const Operand lead = instruction.results[0].type;
  std::vector<int64_t> order(lead.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t dim) { return lead.strides[dim]; });
  const auto reorder = [&](Value& value) {
    const Shape strides = broadcast_strides(value.type, lead.shape);
    Shape sizes, steps;
    for (const int64_t dim : order) {
      sizes.push_back(lead.shape[dim]);
      steps.push_back(strides[dim]);
    }
    value.type = Operand(sizes, steps, value.type.dtype);
  };
  std::ranges::for_each(std::span(instruction.inputs).first(elementwise_inputs(instruction)), reorder);
  std::ranges::for_each(instruction.results, reorder);
}

}  // namespace

Int8Steps Int8Steps::of(const Operand& images) {
  const Shape &shape = images.shape, &strides = images.strides;
  const int64_t pixel = shape[3] > 1 ? strides[3] : shape[2] > 1 ? strides[2] : shape[1];
  return {shape[0] > 1 ? strides[0] : 0, shape[1] > 1 ? strides[1] : 1, pixel};
}

void put_channels_last(Graph& graph) {
  std::map<BufferId, ImageAxes> images = int8_images(graph);
  keep_movable(graph, images);
  for_each_value(graph, [&](Value& value) {
    if (images.contains(value.buffer))
      value = with_channels_last(value, images.at(value.buffer)).value_or(value);
  });
  const auto agrees = [&](const Value& value) {
    return images.contains(value.buffer) || value.type.span_bytes() == size_of(value.type.dtype);
  };
  for (Instruction& instruction : graph.code) {
    const std::span inputs = std::span(instruction.inputs).first(elementwise_inputs(instruction));
    if ((!inputs.empty() || instruction.op == &fill_op) && images.contains(instruction.results[0].buffer) &&
        std::ranges::all_of(inputs, agrees) && std::ranges::all_of(instruction.results, agrees)) {
      order_dims_by_result(instruction);
    }
  }
}

}  // namespace spool::detail::c
