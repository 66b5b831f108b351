// The int8 ops in exported C. Their kernels take images in any layout, and are fastest with channels last.
#pragma once
#include <spool/ops/quantize.hpp>

#include "targets/c/emitter.hpp"

namespace spool::detail::c {

/// Changes the strides of the i8 temporaries whose every use allows it. It must be the last pass, since the
/// others take an op's operands for contiguous.
void put_channels_last(Graph& graph);

/// Of a batch of images whose rows follow each other, in elements.
struct Int8Steps {
  static Int8Steps of(const Operand& images);
  /// The initializer of an int8_steps.
  std::string text() const { return fmt::format("{{{}, {}, {}}}", batch, channel, pixel); }

  int64_t batch, channel, pixel;
};

/// Of an f32 {scale, zero_point, min, max} that is frozen and valid.
std::optional<Quantization> frozen_quantization(const Emitter& emitter, const Value& operand);

/// A linear layer or a convolution, with either epilogue.
bool is_int8_product(const Instruction& instruction);
void emit_int8_product(Emitter& emitter, const Instruction& instruction);
/// 0 for any other op.
int64_t int8_scratch_bytes(const Instruction& instruction);

}  // namespace spool::detail::c
