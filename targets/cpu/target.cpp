// The CPU as a target. It runs a graph as a flat list of kernels, already chosen, over one arena.
#include <list>

#include "compiler/internal/executable.hpp"
#include "core/internal/random_state.hpp"
#include "targets/cpu/fused_kernels.hpp"
#include "targets/cpu/passes.hpp"

namespace spool::detail {
namespace {

class Program final : public Executable {
 public:
  Program(Graph graph, Arena& arena);

  Outcome run() noexcept override;

 private:
  struct Launch {
    bool run(Fault& fault) const noexcept { return function(arguments, buffers, fault); }
    Buffers buffers;
    Kernel::Run function = nullptr;
    void* arguments = nullptr;
  };
  /// An operand whose address changes from call to call.
  struct Patch {
    void** operand;
    BufferId buffer;
    int64_t offset;
  };

  Needs choose(size_t place) override;
  void lay_out() override;
  void* room_for_arguments(size_t bytes);
  /// Finds all addresses in the arena, where it is now. Only the first call allocates.
  void resolve_operands();

  std::vector<Launch> launches_;
  /// The arguments of all launches, side by side. A page never grows past its first capacity.
  std::vector<std::vector<std::max_align_t>> argument_pages_;
  std::list<BlockChain> chains_;
  std::vector<void*> operands_;
  std::vector<Patch> patches_;
  Arena& arena_;
  const std::byte* resolved_for_ = nullptr;
  BufferId random_state_ = no_buffer;
};

Program::Program(Graph graph, Arena& arena) : Executable(std::move(graph)), arena_(arena) {
  add_undo(graph_);
  launches_.resize(graph_.code.size());
  size_t operand_count = 0;
  for (const Instruction& instruction : graph_.code)
    operand_count += instruction.inputs.size() + instruction.results.size();
  operands_.resize(operand_count);
  build();
}

Program::Needs Program::choose(size_t place) {
  const Instruction& instruction = graph_.code[place];
  Kernel kernel;
  const InstructionCall operands(instruction);
  const Op& op = *instruction.op;
  if (!has_work(instruction)) {
    kernel.set([](const Buffers& /*buffers*/) {});
  } else if (&op == &elementwise_chain_op) {
    chains_.emplace_back(instruction, kernel);
  } else if (has_epilogue(op)) {
    choose_f32_product(operands.call(), kernel, &op == &product_relu_op);
  } else {
    (&op == &product_update_op ? choose_product_update : op.choose)(operands.call(), kernel);
  }
  Launch& launch = launches_[place];
  const std::span<const std::byte> arguments = kernel.arguments();
  // One that follows a length is chosen again, and may then have other arguments.
  const auto is_flexible = [&](const Value& value) {
    return value.present() && graph_.buffers[value.buffer].flexible;
  };
  if (launch.arguments == nullptr)
    launch.arguments = room_for_arguments(
        std::ranges::any_of(instruction.inputs, is_flexible) ? Kernel::capacity : arguments.size());
  std::memcpy(launch.arguments, arguments.data(), arguments.size());
  launch.function = kernel.function();
  return {kernel.scratch_bytes, kernel.multiply_adds};
}

void* Program::room_for_arguments(size_t bytes) {
  const size_t count = bytes / sizeof(std::max_align_t) + 1;
  if (argument_pages_.empty() || argument_pages_.back().size() + count > argument_pages_.back().capacity())
    argument_pages_.emplace_back().reserve(std::max(count, launches_.size()));
  std::vector<std::max_align_t>& page = argument_pages_.back();
  return &*page.insert(page.end(), count, {});
}

void Program::lay_out() {
  MemoryPlan memory = plan_memory(graph_, scratch_bytes_);
  arena_.reserve(memory.arena_bytes);
  memory_ = std::move(memory);
  resolve_operands();
}

void Program::resolve_operands() {
  resolved_for_ = arena_.data();
  for (BufferId id = 0; id < graph_.buffers.size(); ++id) {
    const Buffer& buffer = graph_.buffers[id];
    if (buffer.kind == Buffer::Kind::temporary) bases_[id] = arena_.data() + memory_.buffer_offsets[id];
    if (buffer.kind == Buffer::Kind::lasting) bases_[id] = buffer.storage->data;
    if (buffer.kind == Buffer::Kind::random_state) random_state_ = id;
  }
  patches_.clear();
  void** next = operands_.data();
  const auto resolve = [&](const std::vector<Value>& values) {
    void** first = next;
    for (const Value& value : values) {
      const Buffer::Kind kind = value.present() ? graph_.buffers[value.buffer].kind : Buffer::Kind::temporary;
      if (kind == Buffer::Kind::argument || kind == Buffer::Kind::random_state) {
        patches_.push_back({next, value.buffer, value.offset});
      } else if (value.present()) {
        *next = address_of(value);
      }
      ++next;
    }
    return first;
  };
  for (size_t place = 0; place < graph_.code.size(); ++place) {
    launches_[place].buffers = {resolve(graph_.code[place].inputs), resolve(graph_.code[place].results),
                                arena_.data() + memory_.scratch_offsets[place]};
  }
}

Outcome Program::run() noexcept {
  if (resolved_for_ != arena_.data()) resolve_operands();
  if (random_state_ != no_buffer) bases_[random_state_] = reinterpret_cast<std::byte*>(random_state_data());
  for (const Patch& patch : patches_) *patch.operand = bases_[patch.buffer] + patch.offset;
  const bool timed = !microseconds_.empty();
  timed_runs_ += timed ? 1 : 0;
  Outcome outcome;
  const auto launch = [&](size_t place) {
    Launch& next = launches_[place];
    if (!timed) return next.run(outcome.fault);
    const auto start = std::chrono::steady_clock::now();
    const bool ok = next.run(outcome.fault);
    note_time(place, start);
    return ok;
  };
  for (size_t place = 0; place < checks_.end; ++place) {
    if (launch(place)) continue;
    if (checks_.roles[place].failure == Checks::Failure::refuses) {
      if (outcome.fault.who == nullptr) outcome.fault.who = graph_.code[place].op->name;
      restore_host_state();
      return outcome;
    }
    outcome = {.skipped = true};
  }
  if (outcome.skipped) restore_host_state();
  for (size_t place = checks_.end, end = launches_.size(); place < end; ++place) {
    if (!outcome.skipped || !checks_.roles[place].left_out_if_skipped) launch(place);
  }
  return outcome;
}

class CpuTarget final : public DeviceTarget {
  bool has_kernel(const Op& op) const override {
    return op.choose != nullptr || has_epilogue(op) || &op == &product_update_op ||
           &op == &elementwise_chain_op;
  }
  bool accepts(const Graph& /*graph*/, const Instruction& instruction) const override {
    if (instruction.op == &product_update_op) return suits_product_update(instruction);
    return !has_epilogue(*instruction.op) || instruction.results[0].type.dtype == DType::f32;
  }
  void before_fusion(Rewriter& rewriter) const override {
    for (const auto pass : {move_activations_behind_pools, skip_unpooling, fold_norms_into_filters,
                            fuse_into_batch_norms, fuse_into_convolutions})
      rewriter.run(pass);
  }
  void after_fusion(Rewriter& rewriter) const override {
    for (const auto pass : {fuse_row_descent, fuse_product_permutes, keep_images_in_lanes})
      rewriter.run(pass);
  }
  std::unique_ptr<Executable> make_executable(Graph graph, Arena& arena) const override {
    return std::make_unique<Program>(std::move(graph), arena);
  }
};

}  // namespace

const DeviceTarget& cpu_target() {
  static const CpuTarget target;
  return target;
}

}  // namespace spool::detail
