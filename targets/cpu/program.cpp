#include "targets/cpu/program.hpp"

#include <algorithm>
#include <chrono>

#include "core/internal/random_state.hpp"

namespace spool::detail {

Program::Program(Graph graph) : Executable(std::move(graph)) {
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
  Kernel& kernel = launches_[place].kernel;
  kernel.scratch_bytes = kernel.multiply_adds = 0;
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
  return {kernel.scratch_bytes, kernel.multiply_adds};
}

void Program::lay_out() {
  MemoryPlan memory = plan_memory(graph_, scratch_bytes_);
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

void Program::restore() const noexcept {
  for (const Undo& undo : graph_.undo) {
    std::memcpy(address_of(undo.state), address_of(undo.saved),
                static_cast<size_t>(undo.state.type.span_bytes()));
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
  for (size_t place = 0; place < checks_.end; ++place) {
    if (launch(place)) continue;
    if (checks_.roles[place].failure == Checks::Failure::refuses) {
      if (outcome.fault.who == nullptr) outcome.fault.who = graph_.code[place].op->name;
      restore();
      return outcome;
    }
    outcome = {.skipped = true};
  }
  if (outcome.skipped) restore();
  for (size_t place = checks_.end, end = launches_.size(); place < end; ++place) {
    if (!outcome.skipped || !checks_.roles[place].left_out_if_skipped) launch(place);
  }
  return outcome;
}

void Program::copy_output(size_t output, void* to) const noexcept {
  const Value& value = graph_.outputs[output];
  if (value.type.numel > 0) std::memcpy(to, address_of(value), static_cast<size_t>(value.type.span_bytes()));
}

}  // namespace spool::detail
