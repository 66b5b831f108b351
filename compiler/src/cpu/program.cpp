#include "compiler/src/cpu/program.hpp"

#include <algorithm>
#include <chrono>

#include "compiler/src/cpu/elementwise_chains.hpp"
#include "compiler/src/cpu/passes.hpp"
#include "compiler/src/finite_check.hpp"
#include "compiler/src/passes/passes.hpp"
#include "core/src/random_state.hpp"

namespace spool::detail {
namespace {

bool works_in_place(const Instruction& instruction) {
  return instruction.op->block != nullptr || instruction.op == &elementwise_chain_op;
}

std::string shapes_of(const std::vector<Value>& values) {
  std::string text;
  for (const Value& value : values) {
    if (value.present()) text += (text.empty() ? "" : " ") + to_string(value.type.shape);
  }
  return text;
}

}  // namespace

Program::Program(Graph graph, bool optimize) : graph_(std::move(graph)) {
  if (optimize) optimize_for_cpu(graph_);
  add_undo(graph_);
  end_of_checks_ = graph_.end_of_checks();
  launches_.resize(graph_.code.size());
  scratch_bytes_.resize(graph_.code.size());
  bases_.resize(graph_.buffers.size());
  if (std::ranges::any_of(graph_.buffers, &Buffer::flexible)) flexible_types_.resize(graph_.buffers.size());
  const auto is_flexible = [&](const Value& value) {
    return value.present() && graph_.buffers[value.buffer].flexible;
  };
  for (const Value& input : graph_.inputs) {
    if (is_flexible(input)) flexible_types_[input.buffer] = input.type;
  }
  size_t operand_count = 0;
  for (size_t place = 0; place < graph_.code.size(); ++place) {
    const Instruction& instruction = graph_.code[place];
    choose(place);
    scratch_bytes_[place] = launches_[place].kernel.scratch_bytes;
    operand_count += instruction.inputs.size() + instruction.results.size();
    if (std::ranges::any_of(instruction.inputs, is_flexible)) flexible_places_.push_back(place);
  }
  operands_.resize(operand_count);
  lay_out();
}

void Program::choose(size_t place) {
  const Instruction& instruction = graph_.code[place];
  const Op& op = *instruction.op;
  Kernel& kernel = launches_[place].kernel;
  kernel.scratch_bytes = kernel.multiply_adds = 0;
  const auto has_elements = [](const Value& result) { return result.present() && result.type.numel > 0; };
  if (instruction.results.empty() || op.can_fail || op.has_effects ||
      std::ranges::any_of(instruction.results, has_elements)) {
    op.choose(InstructionCall(instruction).call(), kernel);
  } else {
    kernel.set([](const Buffers& /*buffers*/) {});
  }
}

void Program::lay_out() {
  MemoryPlan memory = plan_memory(graph_, scratch_bytes_, {.works_in_place = works_in_place});
  arena_ = Storage::allocate(memory.arena_bytes, Device::cpu);
  memory_ = std::move(memory);
  // Touching the pages now keeps page faults out of the first call.
  std::memset(arena_->data, 0, static_cast<size_t>(arena_->bytes));
  for (BufferId id = 0; id < graph_.buffers.size(); ++id) {
    const Buffer& buffer = graph_.buffers[id];
    if (buffer.kind == Buffer::Kind::temporary) bases_[id] = arena_->data + memory_.buffer_offsets[id];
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
                                arena_->data + memory_.scratch_offsets[place]};
  }
}

void Program::bind(size_t input, void* address, const Operand& type) noexcept {
  const BufferId buffer = graph_.inputs[input].buffer;
  bases_[buffer] = static_cast<std::byte*>(address);
  if (graph_.buffers[buffer].flexible && flexible_types_[buffer] != type) {
    flexible_types_[buffer] = type;
    lengths_changed_ = true;
  }
}

/// Checks the instruction again for its inputs' present lengths.
bool Program::retype(Instruction& instruction) {
  for (Value& input : instruction.inputs) {
    if (input.present() && graph_.buffers[input.buffer].flexible) input.type = flexible_types_[input.buffer];
  }
  ResultTypes types;
  try {
    instruction.op->check(InstructionCall(instruction).call(), types);
  } catch (const Error&) {
    return false;  // a new recording will give the error its proper words
  }
  for (size_t i = 0; i < types.size(); ++i) {
    Value& result = instruction.results[i];
    if (!result.present()) continue;
    if (graph_.buffers[result.buffer].flexible) {
      result.type = flexible_types_[result.buffer] = types[i];
    } else if (result.type.shape != types[i].shape) {
      return false;
    }
  }
  return true;
}

bool Program::adapt(bool may_grow) {
  if (!lengths_changed_) return true;
  // Room grows to twice what is needed, so the arena is laid out only a few times.
  const auto reserve = [&](int64_t& room, int64_t bytes) {
    if (bytes <= room) return true;
    if (!may_grow) return false;
    room = 2 * bytes;
    return outgrown_ = true;
  };
  for (const size_t place : flexible_places_) {
    if (!retype(graph_.code[place])) return false;
    choose(place);
    if (!reserve(scratch_bytes_[place], launches_[place].kernel.scratch_bytes)) return false;
    for (const Value& result : graph_.code[place].results) {
      if (!result.present() || !graph_.buffers[result.buffer].flexible) continue;
      if (!reserve(graph_.buffers[result.buffer].bytes, result.type.span_bytes())) return false;
    }
  }
  for (Value& output : graph_.outputs) {
    if (graph_.buffers[output.buffer].flexible) output.type = flexible_types_[output.buffer];
  }
  if (outgrown_) {
    if (!may_grow) return false;
    lay_out();
  }
  lengths_changed_ = outgrown_ = false;
  return true;
}

void Program::restore() const noexcept {
  for (const Undo& undo : graph_.undo) {
    std::memcpy(address_of(undo.state), address_of(undo.saved), static_cast<size_t>(undo.state.type.numel));
  }
}

bool Program::launch_timed(size_t place, Fault& fault) noexcept {
  const auto start = std::chrono::steady_clock::now();
  const bool ok = launches_[place].kernel.run(launches_[place].buffers, fault);
  microseconds_[place] +=
      std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  return ok;
}

Outcome Program::run() noexcept {
  if (random_state_ != no_buffer) bases_[random_state_] = reinterpret_cast<std::byte*>(random_state_data());
  for (const Patch& patch : patches_) *patch.operand = bases_[patch.buffer] + patch.offset;
  const bool timed = !microseconds_.empty();
  timed_runs_ += timed ? 1 : 0;
  Outcome outcome;
  const auto launch = [&](size_t place) {
    return timed ? launch_timed(place, outcome.fault)
                 : launches_[place].kernel.run(launches_[place].buffers, outcome.fault);
  };
  for (size_t place = 0; place < end_of_checks_; ++place) {
    if (launch(place)) continue;
    const Op* failed = graph_.code[place].op;
    if (failed != &check_finite_op) {
      if (outcome.fault.who == nullptr) outcome.fault.who = failed->name;
      restore();
      return outcome;
    }
    outcome = {.skipped = true};
  }
  if (outcome.skipped) restore();
  for (size_t place = end_of_checks_, end = launches_.size(); place < end; ++place) {
    if (!outcome.skipped || !graph_.writes_state(graph_.code[place])) launch(place);
  }
  return outcome;
}

void Program::copy_output(size_t output, void* to) const noexcept {
  const Value& value = graph_.outputs[output];
  if (value.type.numel > 0) std::memcpy(to, address_of(value), static_cast<size_t>(value.type.span_bytes()));
}

void Program::time_kernels(bool on) {
  microseconds_.assign(on ? launches_.size() : 0, 0);
  timed_runs_ = 0;
}

StepReport Program::report() const {
  StepReport report{.arena_bytes = memory_.arena_bytes, .peak_live_bytes = memory_.peak_live_bytes};
  for (size_t place = 0; place < launches_.size(); ++place) {
    const Instruction& instruction = graph_.code[place];
    const int64_t multiply_adds = launches_[place].kernel.multiply_adds;
    report.kernels.push_back(
        {instruction.op->name, shapes_of(instruction.inputs) + " -> " + shapes_of(instruction.results),
         multiply_adds, timed_runs_ > 0 ? microseconds_[place] / static_cast<double>(timed_runs_) : 0});
    report.multiply_adds += multiply_adds;
  }
  return report;
}

}  // namespace spool::detail
