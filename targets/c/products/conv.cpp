// Convolutions and their gradients.
#include <algorithm>

#include "targets/c/products/products.hpp"

namespace spool::detail::c {
namespace {

/// How one of the convolution ops is done: see the conv_plan of kernels/conv.c.
class ConvPlan {
 public:
  explicit ConvPlan(const Instruction& instruction)
      : op_(instruction.op == &finished_conv_op ? &conv_op : instruction.op),
        attrs_(instruction.op == &finished_conv_op ? instruction.attrs.as<FinishedAttrs>().conv
                                                   : instruction.attrs.as<ConvAttrs>()),
        image_((op_ == &conv_input_grad_op ? instruction.results[0] : instruction.inputs[0]).type.shape),
        filters_(
            (op_ == &conv_weight_grad_op ? instruction.results[0] : instruction.inputs[1]).type.shape[0] /
            attrs_.groups) {
    const auto padded = [&](int64_t Size2d::*side) {
      return std::max(attrs_.image.*side + attrs_.padding.*side,
                      (attrs_.result.*side - 1) * attrs_.stride.*side +
                          (attrs_.window.*side - 1) * attrs_.dilation.*side + 1);
    };
    const auto is_kept = [&](int64_t Size2d::*side) {
      return attrs_.stride.*side == 1 && attrs_.padding.*side == 0 &&
             attrs_.result.*side == attrs_.image.*side;
    };
    padded_ = {padded(&Size2d::height), padded(&Size2d::width)};
    is_pointwise_ = taps_ == 1 && is_kept(&Size2d::height) && is_kept(&Size2d::width);
    // Two filters share too little to repay a panel. A plane that is mostly padding would waste RAM.
    is_depthwise_ = channels_ == 1 && filters_ <= 2 && area(padded_) <= 4 * plane_ + 64;
    if (is_depthwise_ || is_pointwise_) return;
    // The gradients' panels hold 1,024 elements, or more if their products would be too short.
    const int64_t most =
        op_ == &conv_op ? 4 : std::clamp<int64_t>(1024 / std::max<int64_t>(channels_, 1) / 4 * 4, 24, 128);
    const int64_t stretches = (pixels_ - 1) / most + 1;
    stretch_ = std::min(pixels_, ((pixels_ + stretches - 1) / stretches + 3) / 4 * 4);
  }

  int64_t scratch() const {
    if (is_depthwise_) return area(padded_);
    return is_pointwise_ ? 0 : std::max<int64_t>(channels_, 1) * stretch_ * (op_ == &conv_op ? taps_ : 1);
  }

  std::string kernel() const {
    return std::string(is_depthwise_ ? "depthwise" : "conv") + (op_ == &conv_op ? ""
                                                                : op_ == &conv_input_grad_op
                                                                    ? "_input_grad"
                                                                    : "_weight_grad");
  }

  std::string fields(const std::string& finish) const {
    Product each = product();
    // Otherwise the input's gradient has its bias before any product.
    if (op_ != &conv_input_grad_op || is_pointwise_) each.finish = finish;
    return fmt::format(
        ".conv = {{{}}}, .product = {{{}}}, .plane = {}, .pixels = {}, .taps = {}, .channels = {}, .filters "
        "= {}, {}",
        conv_fields(attrs_, image_, filters_ * attrs_.groups), each.fields(), plane_, pixels_, taps_,
        channels_, filters_,
        is_depthwise_ ? fmt::format(".padded_rows = {}, .padded_columns = {}", padded_.height, padded_.width)
                      : fmt::format(".stretch = {}, .is_pointwise = {:d}", stretch_, is_pointwise_));
  }

 private:
  static int64_t area(Size2d size) { return size.height * size.width; }

  Product product() const {
    const int64_t depth = channels_ * taps_;
    if (is_depthwise_) {
      if (op_ != &conv_weight_grad_op) return {};
      return {1,
              attrs_.window.width,
              attrs_.result.width,
              {0, 1},
              {attrs_.stride.width, attrs_.dilation.width},
              {0, 1}};
    }
    if (op_ == &conv_op) return {filters_, stretch_, depth, {depth, 1}, {stretch_, 1}, {pixels_, 1}};
    if (op_ == &conv_input_grad_op)
      return {channels_, stretch_, filters_, {taps_, depth}, {pixels_, 1}, {stretch_, 1}};
    const kernels::MatrixStrides panel{is_pointwise_ ? 1 : channels_, is_pointwise_ ? pixels_ : 1};
    return {filters_, channels_, stretch_, {pixels_, 1}, panel, {depth, taps_}};
  }

  const Op* op_;
  ConvAttrs attrs_;
  Shape image_;
  int64_t filters_;  ///< Of a group, as are the channels.
  int64_t channels_ = image_[1] / attrs_.groups;
  int64_t plane_ = area(attrs_.image);
  int64_t pixels_ = area(attrs_.result);
  int64_t taps_ = area(attrs_.window);
  int64_t stretch_ = pixels_;
  Size2d padded_ = 0;
  bool is_pointwise_ = false;
  bool is_depthwise_ = false;
};

void emit_conv(Emitter& emitter, const Instruction& instruction) {
  const ConvPlan plan(instruction);
  const Value& out = instruction.results[0];
  const Finish finish(emitter, instruction, "row");
  const bool adds = instruction.op == &conv_weight_grad_op;
  std::vector<Argument> arguments{emitter.reads(instruction.inputs[0]), emitter.reads(instruction.inputs[1])};
  if (adds) {
    emitter.clear(out);
  } else if (instruction.op == &conv_input_grad_op) {
    arguments.push_back(finish.shift);
  } else {
    arguments.insert(arguments.end(), {finish.scale, finish.shift, emitter.reads(finish.addend)});
  }
  arguments.insert(arguments.end(),
                   {emitter.writes(out), emitter.scratch(instruction, norm_scratch(instruction))});
  emitter.line(emitter.specialized(typed(plan.kernel(), out.type.dtype), "conv_plan",
                                   plan.fields(adds ? ".adds = 1" : finish.fields), arguments) +
               ";");
}

}  // namespace

int64_t conv_scratch(const Instruction& instruction) {
  return kernel_for(*instruction.op) == emit_conv ? ConvPlan(instruction).scratch() : 0;
}

CKernels conv_kernels() {
  return {{&conv_op, emit_conv},
          {&finished_conv_op, emit_conv},
          {&conv_input_grad_op, emit_conv},
          {&conv_weight_grad_op, emit_conv}};
}

}  // namespace spool::detail::c
