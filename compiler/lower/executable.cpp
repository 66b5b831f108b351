#include "compiler/internal/executable.hpp"

#include <algorithm>

#include "compiler/internal/target.hpp"
#include "compiler/internal/value_graph.hpp"
#include "core/internal/backend.hpp"

namespace spool::detail {
namespace {

std::string shapes_of(const std::vector<Value>& values) {
  std::string text;
  for (const Value& value : values) {
    if (value.present()) text += (text.empty() ? "" : " ") + to_string(value.type.shape);
  }
  return text;
}

}  // namespace

const DeviceTarget& target_for(std::span<const Buffer> buffers) {
  const auto is_on_host = [](const Buffer& buffer) { return buffer.device == Device::cpu; };
  if (std::ranges::all_of(buffers, is_on_host)) return cpu_target();
  backend_of(Device::cuda);
  return *cuda_target;
}

std::unique_ptr<Executable> DeviceTarget::prepare(const ValueGraph& recorded, bool optimizes,
                                                  Arena& arena) const {
  Graph graph = lower_for(*this, recorded);
  if (optimizes) optimize(graph, *this);
  return make_executable(std::move(graph), arena);
}

void Arena::reserve(int64_t bytes) {
  if (bytes <= bytes_ && memory_) return;
  const size_t blocks = static_cast<size_t>(bytes) / block_alignment + 1;
  memory_.reset(static_cast<std::byte*>(allocate_from_system(blocks * block_alignment)));
  bytes_ = bytes;
  // Touching the pages now keeps page faults out of the first call.
  std::memset(data(), 0, static_cast<size_t>(bytes));
}

void Executable::build() {
  checks_ = checks_of(graph_);
  scratch_bytes_.resize(graph_.code.size());
  multiply_adds_.resize(graph_.code.size());
  bases_.resize(graph_.buffers.size());
  if (std::ranges::any_of(graph_.buffers, &Buffer::flexible)) flexible_types_.resize(graph_.buffers.size());
  const auto is_flexible = [&](const Value& value) {
    return value.present() && graph_.buffers[value.buffer].flexible;
  };
  for (const Value& input : graph_.inputs) {
    if (is_flexible(input)) flexible_types_[input.buffer] = input.type;
  }
  for (size_t place = 0; place < graph_.code.size(); ++place) {
    const Needs needs = choose(place);
    scratch_bytes_[place] = needs.scratch_bytes;
    multiply_adds_[place] = needs.multiply_adds;
    if (std::ranges::any_of(graph_.code[place].inputs, is_flexible)) flexible_places_.push_back(place);
  }
  lay_out();
}

void Executable::bind(size_t input, void* address, const Operand& type) noexcept {
  const BufferId buffer = graph_.inputs[input].buffer;
  bases_[buffer] = static_cast<std::byte*>(address);
  if (graph_.buffers[buffer].flexible && flexible_types_[buffer] != type) {
    flexible_types_[buffer] = type;
    lengths_changed_ = true;
  }
}

/// Checks the instruction again for its inputs' present lengths.
bool Executable::retype(Instruction& instruction) {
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

bool Executable::follow_lengths(bool may_grow) {
  // Room grows to twice what is needed, so the arena is laid out only a few times.
  const auto reserve = [&](int64_t& room, int64_t bytes) {
    if (bytes <= room) return true;
    if (!may_grow) return false;
    room = 2 * bytes;
    return outgrown_ = true;
  };
  for (Value& input : graph_.inputs) {
    if (!copies_arguments_ || !graph_.buffers[input.buffer].flexible) continue;
    input.type = flexible_types_[input.buffer];
    if (!reserve(graph_.buffers[input.buffer].bytes, input.type.span_bytes())) return false;
  }
  for (const size_t place : flexible_places_) {
    if (!retype(graph_.code[place])) return false;
    const Needs needs = choose(place);
    multiply_adds_[place] = needs.multiply_adds;
    if (!reserve(scratch_bytes_[place], needs.scratch_bytes)) return false;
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

void Executable::copy_output(size_t output, void* to) const noexcept {
  const Value& value = graph_.outputs[output];
  if (value.type.numel > 0) std::memcpy(to, address_of(value), static_cast<size_t>(value.type.span_bytes()));
}

void Executable::restore_host_state() const noexcept {
  for (const auto& [state, saved] : graph_.undo) {
    if (graph_.buffers[state.buffer].device == Device::cpu)
      std::memcpy(address_of(state), address_of(saved), static_cast<size_t>(state.type.span_bytes()));
  }
}

void Executable::note_time(size_t place, std::chrono::steady_clock::time_point start) noexcept {
  microseconds_[place] +=
      std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

void Executable::time_kernels(bool on) {
  microseconds_.assign(on ? graph_.code.size() : 0, 0);
  timed_runs_ = 0;
}

StepReport Executable::report() const {
  StepReport report{.arena_bytes = memory_.arena_bytes, .peak_live_bytes = memory_.peak_live_bytes};
  for (size_t place = 0; place < graph_.code.size(); ++place) {
    const Instruction& instruction = graph_.code[place];
    const int64_t multiply_adds = multiply_adds_[place];
    report.kernels.push_back(
        {instruction.op->name, shapes_of(instruction.inputs) + " -> " + shapes_of(instruction.results),
         multiply_adds, timed_runs_ > 0 ? microseconds_[place] / static_cast<double>(timed_runs_) : 0});
    report.multiply_adds += multiply_adds;
  }
  return report;
}

}  // namespace spool::detail
