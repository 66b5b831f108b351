// A batch norm with given statistics, a residual and a clamp, done to a product's sums while they are in
// registers.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/internal/dtypes.hpp"
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/norm.hpp"
#include "targets/c/products/products.hpp"

namespace spool::detail::c {
namespace {

/// A batch norm and the bias before it, as x * scale + shift. The weights stay as they are, since one more
/// instruction for each result costs less than a second copy of named ones.
struct FoldedNorm {
  FoldedNorm(const Graph& graph, const Instruction& finished) {
    const auto read = [&](size_t i, int64_t channel, double otherwise) {
      if (const Value& value = finished.inputs[i]; value.present()) {
        const std::byte* first = graph.buffers[value.buffer].storage->data + value.offset;
        convert(first + channel * size_of(value.type.dtype), value.type.dtype, &otherwise, DType::f64, 1);
      }
      return otherwise;
    };
    constexpr size_t weight = finished_norm_inputs, bias = weight + 1, mean = weight + 2,
                     variance = weight + 3;
    const double eps = finished.attrs.as<FinishedAttrs>().eps;
    for (int64_t c = 0; c < finished.inputs[mean].type.numel; ++c) {
      scales.push_back(read(weight, c, 1) / std::sqrt(read(variance, c, 1) + eps));
      shifts.push_back((read(product_bias_input, c, 0) - read(mean, c, 0)) * scales.back() +
                       read(bias, c, 0));
    }
  }

  bool is_finite() const {
    const auto fits = [](double x) { return std::abs(x) <= std::numeric_limits<float>::max(); };
    return std::ranges::all_of(scales, fits) && std::ranges::all_of(shifts, fits);
  }

  std::vector<double> scales;
  std::vector<double> shifts;
};

class Finisher {
 public:
  Finisher(Rewriter& rewriter, Instruction& start)
      : rewriter_(rewriter), graph_(rewriter.graph), start_(start) {
    const bool is_conv = start.op == &conv_op;
    if (is_conv) attrs_.conv = start.attrs.as<ConvAttrs>();
    if (!is_conv) attrs_.product = start.attrs.as<ProductAttrs>();
    fused_ = {is_conv ? &finished_conv_op : &finished_product_op, attrs_, start.inputs, start.results};
    fused_.inputs.resize(finished_norm_inputs + 4);
  }

  void take_norm(const std::function<bool(const Buffer&)>& is_frozen) {
    Instruction* norm = follower();
    if (norm == nullptr || norm->op != &batch_norm_op || !input(*norm, 3).present() ||
        !is_sums(norm->inputs[0]))
      return;
    const Shape &made = start_.results[0].type.shape, &seen = norm->inputs[0].type.shape;
    const bool has_same_channels = fused_.op == &finished_conv_op
                                       ? seen[0] == made[0] && seen[1] == made[1]
                                       : seen[1] == made.back() && seen[0] * seen[1] == made.numel();
    Instruction with_norm = fused_;
    std::copy(norm->inputs.begin() + 1, norm->inputs.end(), with_norm.inputs.begin() + finished_norm_inputs);
    const std::span<const Value> parts = std::span(with_norm.inputs).subspan(product_bias_input);
    const auto is_late = [&](const Value& value) {
      return value.present() && is_written_before(value, *norm);
    };
    const auto may_change = [&](const Value& value) {
      return value.present() && !is_frozen(graph_.buffers[value.buffer]);
    };
    if (!has_same_channels || std::ranges::any_of(parts, is_late)) return;
    FinishedAttrs attrs = attrs_;
    attrs.eps = norm->attrs.as<BatchNormAttrs>().eps;
    attrs.folds_on_device = std::ranges::any_of(parts, may_change) ? 1 : 0;
    with_norm.attrs = attrs;
    // An infinite scale would turn infinite results into NaN.
    if (attrs.folds_on_device != 0 ? static_cast<float>(attrs.eps) == 0
                                   : !FoldedNorm(graph_, with_norm).is_finite())
      return;
    attrs_ = attrs;
    fused_ = std::move(with_norm);
    take(*norm);
  }

  /// Only one that is there already: to wait for it would keep the product's input in RAM.
  void take_addend() {
    Instruction* add = follower();
    if (add == nullptr || add->op != &add_op) return;
    const size_t side = is_sums(add->inputs[0]) ? 0 : 1;
    const Value& term = add->inputs[1 - side];
    if (!is_sums(add->inputs[side]) || !is_like_sums(term) || is_written_before(term, *add)) {
      return;
    }
    fused_.inputs[finished_addend_input] = term;
    take(*add);
  }

  void take_clamp() {
    Instruction* clamp = follower();
    if (clamp == nullptr || !is_sums(clamp->inputs[0])) return;
    if (clamp->op == &relu_op) {
      attrs_.low = 0;
    } else if (clamp->op == &hardtanh_op || clamp->op == &clamp_op) {
      // The kernel's bounds are floats.
      if (clamp->results[0].type.dtype != DType::f32) return;
      attrs_.low = parameters_of(clamp->attrs).values[0];
      attrs_.high = parameters_of(clamp->attrs).values[1];
    } else {
      return;
    }
    take(*clamp);
  }

 private:
  /// By the product, or between it and `follower`.
  bool is_written_before(const Value& value, const Instruction& follower) {
    const auto place_of = [&](const Instruction& instruction) {
      return static_cast<size_t>(&instruction - graph_.code.data());
    };
    return value.buffer == fused_.results[0].buffer ||
           rewriter_.uses().written_between(value.buffer, place_of(start_), place_of(follower));
  }
  bool is_like_sums(const Value& value) const {
    const Operand& sums = fused_.results[0].type;
    return value.type.contiguous && value.type.numel == sums.numel && value.type.dtype == sums.dtype;
  }
  bool is_sums(const Value& value) const {
    return value.buffer == fused_.results[0].buffer && is_like_sums(value);
  }
  Instruction* follower() {
    Instruction* next = rewriter_.sole_follower(fused_.results[0]);
    return next != nullptr && next->results.size() == 1 && is_like_sums(next->results[0]) ? next : nullptr;
  }
  void take(Instruction& next) {
    fused_.results[0] = {next.results[0].buffer, next.results[0].offset, fused_.results[0].type};
    fused_.attrs = attrs_;
    start_ = fused_;
    rewriter_.drop(next);
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  Instruction& start_;
  FinishedAttrs attrs_;
  Instruction fused_;
};

}  // namespace

void fuse_finishes(Rewriter& rewriter, const std::function<bool(const Buffer&)>& is_frozen) {
  for (Instruction& instruction : rewriter.graph.code) {
    if ((instruction.op != &conv_op && instruction.op != &product_op) || !has_work(instruction)) continue;
    Finisher finisher(rewriter, instruction);
    finisher.take_norm(is_frozen);
    finisher.take_addend();
    finisher.take_clamp();
  }
  rewriter.settle();
}

int64_t norm_scratch(const Instruction& instruction) {
  const bool folds =
      instruction.attrs.is<FinishedAttrs>() && instruction.attrs.as<FinishedAttrs>().folds_on_device != 0;
  return folds ? 2 * instruction.inputs.back().type.numel : 0;
}

Finish::Finish(Emitter& emitter, const Instruction& instruction, const char* channel)
    : fields(fmt::format(".channel_{} = 1", channel)), addend(input(instruction, finished_addend_input)) {
  if (const int64_t channels = norm_scratch(instruction) / 2; channels > 0) {
    const DType dtype = instruction.results[0].type.dtype;
    scale = emitter.scratch(instruction);
    shift = emitter.scratch(instruction, channels);
    emitter.call(typed("fold_norm", dtype), instruction.inputs[product_bias_input],
                 std::vector(instruction.inputs.begin() + finished_norm_inputs, instruction.inputs.end()),
                 scale.text, shift.text, channels, literal(instruction.attrs.as<FinishedAttrs>().eps, dtype));
  } else if (input(instruction, finished_norm_inputs + 2).present()) {
    const FoldedNorm norm(emitter.graph(), instruction);
    const auto table = [&](const std::vector<double>& values) {
      return instruction.results[0].type.dtype == DType::f64
                 ? emitter.table(DType::f64, values)
                 : emitter.table(DType::f32, std::vector<float>(values.begin(), values.end()));
    };
    scale = table(norm.scales);
    shift = table(norm.shifts);
  } else {
    shift = emitter.reads(input(instruction, product_bias_input));
  }
  if (!scale.type.empty()) fields += ", .scales = 1";
  if (!shift.type.empty()) fields += ", .shifts = 1";
  if (addend.present()) fields += ", .adds = 1";
  if (!instruction.attrs.is<FinishedAttrs>()) return;
  const auto& attrs = instruction.attrs.as<FinishedAttrs>();
  if (attrs.low != -HUGE_VAL) fields += ", .has_low = 1, .low = " + literal(attrs.low, DType::f32);
  if (attrs.high != HUGE_VAL) fields += ", .has_high = 1, .high = " + literal(attrs.high, DType::f32);
}

}  // namespace spool::detail::c
