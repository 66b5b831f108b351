// The convolutions work with channels across the lanes, and would turn each image twice between two layers.
// Elementwise ops do not care about the order, and batch norms and sums of planes take either. So the images
// that those tie together form a family, which is in lanes or not as a whole. Any other op sees a turned
// copy.
#include <map>
#include <numeric>
#include <set>

#include "ops/internal/conv/fused.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/norm.hpp"
#include "ops/internal/reduce.hpp"
#include "targets/cpu/passes.hpp"

namespace spool::detail {
namespace {

/// A convolution op, with its two images.
struct ConvUse {
  Instruction* instruction;
  FusedConv fused;
  ConvJob job;
  std::array<Value*, 2> sides;  ///< The image and the result, or null for one that must be in planes.
};

std::optional<FusedConv> settings_of_conv(const Instruction& instruction) {
  if (instruction.op == &activated_conv_op) return FusedConv::of(instruction.attrs);
  const std::array ops{&conv_op, &conv_input_grad_op, &conv_weight_grad_op};
  const auto pass = static_cast<size_t>(std::ranges::find(ops, instruction.op) - ops.begin());
  if (pass == ops.size()) return {};
  return FusedConv{.conv = instruction.attrs.as<ConvAttrs>(), .pass = static_cast<ConvPass>(pass)};
}

bool sums_planes(const Instruction& instruction) {
  if (instruction.op != &sum_op && instruction.op != &mean_op) return false;
  const auto& dims = instruction.attrs.as<ReduceAttrs>();
  return dims.first == 2 && dims.end == 4;
}

class LaneLayout {
 public:
  explicit LaneLayout(Rewriter& rewriter)
      : graph_(rewriter.graph),
        uses_(rewriter.uses()),
        families_(graph_.buffers.size()),
        uses_in_lanes_(families_.size()) {
    std::iota(families_.begin(), families_.end(), BufferId{0});
    for (Instruction& instruction : graph_.code) {
      const std::optional<FusedConv> fused = settings_of_conv(instruction);
      fused ? note_conv(instruction, *fused) : note_other(instruction);
    }
    choose_families();
  }

  /// Gives the copies that turn images, each with the place before which it belongs.
  Rewriter::Insertions rewrite() {
    for (ConvUse& conv : convs_) {
      conv.fused.image_in_lanes = is_in_lanes(conv.sides[0]);
      conv.fused.result_in_lanes = is_in_lanes(conv.sides[1]);
      if (!conv.fused.image_in_lanes && !conv.fused.result_in_lanes) continue;
      conv.instruction->op = &conv_in_lanes_ops[static_cast<size_t>(conv.fused.pass)];
      conv.instruction->attrs = conv.fused.attrs();
    }
    for (const auto& [instruction, image] : others_) {
      if (is_in_lanes(image)) adapt(*instruction);
    }
    Rewriter::Insertions turns;
    for (BufferId buffer = 0; buffer < families_.size(); ++buffer) {
      if (uses_in_lanes_[buffer].empty() || !chosen_.contains(family_of(buffer)) || !needs_planes(buffer))
        continue;
      const size_t producer = uses_.writers(buffer)[0];
      const Shape shape = graph_.code[producer].results[0].type.shape;
      const int64_t sets = shape[0] * shape[1] / lanes_, plane = shape[2] * shape[3];
      const BufferId twin = graph_.add_temporary(graph_.buffers[buffer].bytes, Device::cpu);
      const bool made_in_lanes =
          std::ranges::count(uses_in_lanes_[buffer], graph_.code[producer].results.data()) != 0;
      const Shape to = made_in_lanes ? Shape{sets, lanes_, plane} : Shape{sets, plane, lanes_};
      turns.emplace_back(producer + 1,
                         Instruction{&copy_op,
                                     copy_attrs(DType::f32, DType::f32),
                                     {{made_in_lanes ? twin : buffer, 0,
                                       Operand(to, {lanes_ * plane, 1, to[1]}, DType::f32)}},
                                     {{made_in_lanes ? buffer : twin, 0, Operand(to, DType::f32)}}});
      for (Value* value : uses_in_lanes_[buffer]) value->buffer = twin;
    }
    return turns;
  }

 private:
  /// Whether the value is all of a temporary, seen as its one writer saw it.
  bool is_image(const Value& value) const {
    const Shape& shape = value.type.shape;
    if (!value.present() || value.type.dtype != DType::f32 || shape.rank() != 4 || value.type.numel == 0 ||
        shape[1] % lanes_ != 0 || shape[2] * shape[3] == 1 || !graph_.covers_buffer(value)) {
      return false;
    }
    const std::optional<size_t> producer = uses_.producer(value.buffer);
    return producer && graph_.code[*producer].results[0] == value;
  }

  BufferId family_of(BufferId buffer) {
    while (families_[buffer] != buffer) buffer = families_[buffer] = families_[families_[buffer]];
    return buffer;
  }
  bool is_in_lanes(const Value* image) {
    return image != nullptr && chosen_.contains(family_of(image->buffer));
  }

  void note_conv(Instruction& instruction, const FusedConv& fused) {
    if (instruction.results[0].type.dtype != DType::f32) return;
    Value *const in = instruction.inputs.data(), *const out = instruction.results.data();
    const std::array<std::array<Value*, 2>, 3> sides{{{in, out}, {out, in}, {in, in + 1}}};
    ConvUse conv{&instruction, fused, conv_job(fused.pass, fused.conv, InstructionCall(instruction).call()),
                 sides[static_cast<size_t>(fused.pass)]};
    for (Value*& side : conv.sides) {
      if (!is_image(*side) || !may_be_in_lanes(conv.job, &side == conv.sides.data())) side = nullptr;
      if (side != nullptr) uses_in_lanes_[side->buffer].push_back(side);
    }
    convs_.push_back(conv);
  }

  void note_other(Instruction& instruction) {
    const Op* const op = instruction.op;
    const bool is_norm = op == &batch_norm_op || op == &batch_norm_backward_op ||
                         op == &fused_batch_norm_op || op == &fused_batch_norm_backward_op;
    if (op->block == nullptr && !is_norm && !sums_planes(instruction)) return;
    std::vector<Value*> images;
    if (!sums_planes(instruction)) images.push_back(instruction.results.data());
    for (Value& input : instruction.inputs) {
      const bool is_setting = is_norm ? input.type.rank() < 2 : input.type.numel == 1;
      if (input.present() && !is_setting) images.push_back(&input);
    }
    const auto fits = [&](const Value* image) {
      return image->type.shape == images[0]->type.shape && is_image(*image);
    };
    if (images.empty() || !std::ranges::all_of(images, fits)) return;
    for (Value* image : images) {
      uses_in_lanes_[image->buffer].push_back(image);
      families_[family_of(image->buffer)] = family_of(images[0]->buffer);
    }
    others_.emplace_back(&instruction, images[0]);
  }

  bool needs_planes(BufferId buffer) const {
    size_t all_uses = 1;  // the producer's
    for (const size_t reader : uses_.readers(buffer))
      all_uses += static_cast<size_t>(std::ranges::count(graph_.code[reader].inputs, buffer, &Value::buffer));
    return uses_.is_output(buffer) || all_uses > uses_in_lanes_[buffer].size();
  }

  /// Starts with all in lanes, and takes out each family that then costs more than it saves.
  void choose_families() {
    for (ConvUse& conv : convs_) {
      for (const Value* side : conv.sides) {
        if (side != nullptr) chosen_[family_of(side->buffer)].convs.insert(&conv);
      }
    }
    for (BufferId buffer = 0; buffer < families_.size(); ++buffer) {
      const auto family = chosen_.find(family_of(buffer));
      if (family != chosen_.end() && !uses_in_lanes_[buffer].empty() && needs_planes(buffer))
        family->second.turned_vectors += graph_.buffers[buffer].bytes / (4 * lanes_);
    }
    for (auto next = chosen_.begin(); next != chosen_.end();) {
      const Family& family = next->second;
      const int64_t with = cost_of(family) + family.turned_vectors * 2 * moving_cost(false);
      auto node = chosen_.extract(next++);
      if (with < cost_of(family)) chosen_.insert(std::move(node));
    }
  }

  struct Family {
    std::set<ConvUse*> convs;
    int64_t turned_vectors = 0;
  };
  int64_t cost_of(const Family& family) {
    int64_t cost = 0;
    for (const ConvUse* conv : family.convs)
      cost += fastest_method({conv->job.forward, conv->job.pass, is_in_lanes(conv->sides[0]),
                              is_in_lanes(conv->sides[1])})
                  .cost;
    return cost;
  }

  void adapt(Instruction& instruction) {
    if (sums_planes(instruction)) {
      const Shape shape = instruction.inputs[0].type.shape;
      instruction.inputs[0].type =
          Operand({shape[0], shape[1] / lanes_, shape[2], shape[3], lanes_}, DType::f32);
      instruction.attrs = ReduceAttrs{2, 4, 0};
      instruction.results[0].type = Operand({shape[0], shape[1] / lanes_, lanes_}, DType::f32);
    } else if (instruction.op->block == nullptr) {
      if (instruction.op == &batch_norm_op || instruction.op == &batch_norm_backward_op) {
        instruction.op =
            instruction.op == &batch_norm_op ? &fused_batch_norm_op : &fused_batch_norm_backward_op;
        instruction.attrs = FusedNormAttrs{instruction.attrs.as<BatchNormAttrs>().eps};
      }
      auto attrs = instruction.attrs.as<FusedNormAttrs>();
      attrs.lanes = lanes_;
      instruction.attrs = attrs;
    }
  }

  Graph& graph_;
  const Uses& uses_;
  const int64_t lanes_ = conv_lanes();
  std::vector<BufferId> families_;  ///< Each buffer's way to the one that stands for its family.
  std::vector<std::vector<Value*>> uses_in_lanes_;  ///< For each buffer, the operands that could be in lanes.
  std::vector<ConvUse> convs_;
  std::vector<std::pair<Instruction*, const Value*>> others_;  ///< Each with one of its images.
  std::map<BufferId, Family> chosen_;
};

}  // namespace

void keep_images_in_lanes(Rewriter& rewriter) {
  if (std::ranges::none_of(rewriter.graph.code,
                           [](const Instruction& i) { return settings_of_conv(i).has_value(); }))
    return;
  rewriter.insert_before(LaneLayout(rewriter).rewrite());
  rewriter.note_edit();
}

}  // namespace spool::detail
