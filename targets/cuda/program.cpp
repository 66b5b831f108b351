#include "targets/cuda/program.hpp"

#include <algorithm>

#include "core/internal/random_state.hpp"
#include "ops/internal/copy.hpp"

namespace spool::detail::gpu {
namespace {

/// The addresses of an instruction's operands.
struct Addresses {
  Buffers with_scratch(void* scratch) const { return {inputs, results, scratch}; }
  void* inputs[InstructionCall::most_operands] = {};
  void* results[InstructionCall::most_operands] = {};
};

/// Up to this size nothing in the arena is used twice, since that would make kernels wait for each other.
constexpr int64_t roomy_arena_bytes = int64_t{64} << 20;

MemoryPlan plan_device_memory(Graph graph, const std::vector<int64_t>& scratch_bytes) {
  for (Buffer& buffer : graph.buffers) {
    if (buffer.device == Device::cpu) buffer.kind = Buffer::Kind::lasting;
  }
  MemoryPlan packed = plan_memory(graph, scratch_bytes, {.alignment = device_alignment});
  MemoryPlan roomy{.buffer_offsets = std::vector<int64_t>(graph.buffers.size(), -1),
                   .peak_live_bytes = packed.peak_live_bytes};
  const auto append = [&](int64_t bytes) {
    return std::exchange(roomy.arena_bytes,
                         roomy.arena_bytes + parts_of(bytes, device_alignment) * device_alignment);
  };
  for (size_t place = 0; place < graph.code.size(); ++place) {
    roomy.scratch_offsets.push_back(append(scratch_bytes[place]));
    for (const Value& result : graph.code[place].results) {
      if (!result.present() || graph.buffers[result.buffer].kind != Buffer::Kind::temporary) continue;
      int64_t& offset = roomy.buffer_offsets[result.buffer];
      if (offset < 0) offset = append(graph.buffers[result.buffer].bytes);
    }
  }
  std::ranges::replace(roomy.buffer_offsets, -1, 0);
  return roomy.arena_bytes <= roomy_arena_bytes ? roomy : packed;
}

}  // namespace

DeviceProgram::DeviceProgram(Graph graph) : Executable(std::move(graph)) {
  const DeviceScope scope;
  copies_arguments_ = true;
  // First, so that the host's state is saved if any check of the device follows.
  put_host_work_first(graph_);
  add_undo(graph_);
  host_end_ = put_host_work_first(graph_);
  host_kernels_.resize(host_end_);
  is_written_.resize(graph_.buffers.size());
  for (const Instruction& instruction : graph_.code) {
    for (const Value& result : instruction.results) {
      if (result.present()) is_written_[result.buffer] = true;
    }
  }
  moves_.reserve(graph_.inputs.size());
  status_ = make_status();
  signal_ = driver::make_signal();
  build();
  capture();
  lengths_are_new_ = false;
}

// Freeing the graph and the signal must not meet another thread's capture.
DeviceProgram::~DeviceProgram() {
  const DeviceScope scope;
  start_graph_ = nullptr;
  signal_ = nullptr;
}

DeviceProgram::Needs DeviceProgram::choose(size_t place) {
  lengths_are_new_ = true;
  const Instruction& instruction = graph_.code[place];
  if (!has_work(instruction) || instruction.op == &transfer_op) return {};
  const InstructionCall operands(instruction);
  const Call call = operands.call();
  if (place < host_end_) {
    Kernel& kernel = host_kernels_[place];
    kernel.scratch_bytes = kernel.multiply_adds = 0;
    call.op.choose(call, kernel);
    return {kernel.scratch_bytes, kernel.multiply_adds};
  }
  const Addresses none;
  Job job(call, none.with_scratch(nullptr), {.measuring = true}, nullptr);
  kernel_of(call.op)(job);
  return {job.scratch_bytes, job.multiply_adds};
}

void DeviceProgram::lay_out() {
  std::vector<int64_t> device_scratch = scratch_bytes_;
  int64_t host_scratch = 0;
  for (size_t place = 0; place < host_end_; ++place)
    host_scratch = std::max(host_scratch, std::exchange(device_scratch[place], 0));
  host_scratch_ = Storage::allocate(host_scratch, Device::cpu);
  memory_ = plan_device_memory(graph_, device_scratch);
  arena_ = Storage::allocate(memory_.arena_bytes, Device::cuda);
  own_memory_.resize(graph_.buffers.size());
  for (BufferId id = 0; id < graph_.buffers.size(); ++id) {
    const Buffer& buffer = graph_.buffers[id];
    if (buffer.kind == Buffer::Kind::lasting) bases_[id] = buffer.storage->data;
    if (buffer.kind == (is_on_device(id) ? Buffer::Kind::argument : Buffer::Kind::temporary)) {
      own_memory_[id] = Storage::allocate(buffer.bytes, buffer.device);
    } else if (buffer.kind == Buffer::Kind::temporary) {
      bases_[id] = arena_->data + memory_.buffer_offsets[id];
    }
  }
}

std::byte* DeviceProgram::address_of(const Value& value) const {
  if (!value.present()) return nullptr;
  if (graph_.buffers[value.buffer].kind == Buffer::Kind::random_state)
    return reinterpret_cast<std::byte*>(random_state_data()) + value.offset;
  const Ref<Storage>& own = own_memory_[value.buffer];
  return (own ? own->data : bases_[value.buffer]) + value.offset;
}

/// After a failed check, indices must not be followed and state must not be written. Arithmetic on whatever
/// is there does no harm, so it need not wait for the verdict.
Gate DeviceProgram::gate_of(size_t place) const {
  if (!has_device_checks()) return {};
  const Instruction& instruction = graph_.code[place];
  if (checks_.roles[place].left_out_if_skipped) return {status(), failed | not_finite};
  const bool takes_indices = std::ranges::any_of(instruction.inputs, [](const Value& input) {
    return input.present() && (input.type.dtype == DType::i64 || input.type.dtype == DType::i32);
  });
  return {status(),
          graph_.writes_state(instruction) || takes_indices || instruction.op->can_fail ? failed : 0};
}

void DeviceProgram::start_instruction(size_t place) {
  const Instruction& instruction = graph_.code[place];
  if (!has_work(instruction)) return;
  Addresses addresses;
  const auto locate = [&](const Value& value) { return address_of(value); };
  std::ranges::transform(instruction.inputs, addresses.inputs, locate);
  std::ranges::transform(instruction.results, addresses.results, locate);
  const auto start = std::chrono::steady_clock::now();
  if (instruction.op == &transfer_op) {
    driver::upload(addresses.results[0], addresses.inputs[0], instruction.inputs[0].type.span_bytes());
  } else if (place < host_end_) {
    if (!host_kernels_[place].run(addresses.with_scratch(host_scratch_->data), host_fault_) &&
        host_fault_.who == nullptr) {
      host_fault_.who = instruction.op->name;
    }
  } else {
    const InstructionCall operands(instruction);
    const Call call = operands.call();
    Job job(call, addresses.with_scratch(arena_->data + memory_.scratch_offsets[place]), {gate_of(place)},
            status());
    kernel_of(call.op)(job);
  }
  if (microseconds_.empty()) return;
  driver::synchronize();
  note_time(place, start);
}

void DeviceProgram::Work::add(std::function<void()> start, std::vector<Access> touched) {
  tasks.push_back({std::move(start), {}});
  accesses.push_back(std::move(touched));
}

void DeviceProgram::add_end_of_checks(Work& work) {
  const Access verdict{status(), sizeof(Status), false};
  work.add([this] { signal_verdict(status(), signal_.get()); }, {verdict});
  for (const Undo& undo : graph_.undo) {
    if (!is_on_device(undo.state.buffer)) continue;
    const Move back{address_of(undo.state), address_of(undo.saved), undo.state.type.span_bytes()};
    work.add(
        [this, back] {
          move_all({{status(), passed}}, {&back, 1});
        },
        {verdict, {back.from, back.bytes, false}, {back.to, back.bytes, true}});
  }
}

DeviceProgram::Work DeviceProgram::device_work() {
  Work work;
  for (size_t place = host_end_; place < graph_.code.size(); ++place) {
    const Instruction& instruction = graph_.code[place];
    std::vector<Access> touched{{arena_->data + memory_.scratch_offsets[place], scratch_bytes_[place], true}};
    if (gate_of(place).closed_by != 0)
      touched.push_back({status(), sizeof(Status), instruction.op->can_fail});
    for (const std::vector<Value>* values : {&instruction.inputs, &instruction.results}) {
      for (const Value& value : *values) {
        if (value.present())
          touched.push_back({address_of(value), value.type.span_bytes(), values == &instruction.results});
      }
    }
    work.add([this, place] { start_instruction(place); }, std::move(touched));
    if (place + 1 == checks_.end) add_end_of_checks(work);
  }
  return work;
}

void DeviceProgram::capture() {
  Work work = device_work();
  std::vector<std::vector<size_t>> after = dependencies_of(work.accesses);
  for (size_t task = 0; task < after.size(); ++task) work.tasks[task].after = std::move(after[task]);
  start_graph_ = driver::capture(work.tasks);
}

/// A graph holds addresses, so it works on copies of the arguments.
void DeviceProgram::move_arguments(bool back) {
  moves_.clear();
  for (const Value& input : graph_.inputs) {
    if (!is_on_device(input.buffer) || (back && !is_written_[input.buffer])) continue;
    std::byte* given = bases_[input.buffer];
    std::byte* fixed = own_memory_[input.buffer]->data;
    moves_.push_back({back ? given : fixed, back ? fixed : given, input.type.span_bytes()});
  }
  move_all({}, moves_);
}

/// Capturing costs more than it saves in one call, so new lengths get a graph only when they come again.
void DeviceProgram::start_device_part() {
  const bool lengths_are_new = std::exchange(lengths_are_new_, false);
  if (lengths_are_new) start_graph_ = nullptr;
  if (lengths_are_new || !microseconds_.empty()) {
    for (const driver::Task& task : device_work().tasks) task.start();
    return;
  }
  if (!start_graph_) capture();
  start_graph_();
}

Outcome DeviceProgram::run_parts() {
  host_fault_ = {};
  for (size_t place = 0; place < host_end_; ++place) {
    start_instruction(place);
    if (host_fault_) return {host_fault_};
  }
  move_arguments(false);
  *signal_ = 0;
  start_device_part();
  move_arguments(true);
  if (!has_device_checks() || driver::await(*signal_) == passed) return {};
  const Status found = take_status(status());
  return {found.fault, found.verdict == not_finite};
}

Outcome DeviceProgram::run() noexcept {
  const DeviceScope scope;
  timed_runs_ += microseconds_.empty() ? 0 : 1;
  try {
    const Outcome outcome = run_parts();
    if (outcome.fault || outcome.skipped) restore_host_state();
    return outcome;
  } catch (const std::exception& error) {
    // A fault's rule is a format string.
    driver_error_ = error.what();
    std::erase_if(driver_error_, [](char letter) { return letter == '{' || letter == '}'; });
    return {{"compile", driver_error_.c_str()}};
  }
}

void DeviceProgram::copy_output(size_t output, void* to) const noexcept {
  const Value& value = graph_.outputs[output];
  if (!is_on_device(value.buffer)) return Executable::copy_output(output, to);
  const Move move{to, address_of(value), value.type.span_bytes()};
  const DeviceScope scope;
  try {
    move_all({}, {&move, 1});
  } catch (const std::exception&) {
    // This launch fails only on a broken device, which whatever reads the output then reports.
  }
}

}  // namespace spool::detail::gpu
