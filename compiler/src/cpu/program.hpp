// A graph made ready to run on the CPU: a flat list of kernels, already chosen, over one arena.
#pragma once
#include <spool/compiler/step_report.hpp>

#include "compiler/src/memory_plan.hpp"

namespace spool::detail {

struct Outcome {
  Fault fault;           ///< Set if a check failed, in which case the outputs mean nothing.
  bool skipped = false;  ///< A gradient was not finite. The outputs are there, and the state is unchanged.
};

class Program {
 public:
  Program(Graph graph, bool optimize);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// As it is run, with the lengths last bound.
  const Graph& graph() const { return graph_; }
  const MemoryPlan& memory() const { return memory_; }

  /// For value `input` of Graph::inputs.
  void bind(size_t input, void* address, const Operand& type) noexcept;
  /// Follows the lengths that were bound. False if the graph does not hold for them, or if they need a larger
  /// arena and it may not grow.
  bool adapt(bool may_grow);
  Outcome run() noexcept;
  void copy_output(size_t output, void* to) const noexcept;

  void time_kernels(bool on);
  /// All but what the step counts.
  StepReport report() const;

 private:
  struct Launch {
    Buffers buffers;
    Kernel kernel;
  };
  /// An operand whose address changes from call to call.
  struct Patch {
    void** operand;
    BufferId buffer;
    int64_t offset;
  };

  void choose(size_t place);
  void lay_out();
  bool retype(Instruction& instruction);
  void restore() const noexcept;
  bool launch_timed(size_t place, Fault& fault) noexcept;
  void* address_of(const Value& value) const { return bases_[value.buffer] + value.offset; }

  Graph graph_;
  std::vector<Launch> launches_;
  std::vector<std::byte*> bases_;
  std::vector<void*> operands_;
  std::vector<Patch> patches_;
  std::vector<int64_t> scratch_bytes_;
  MemoryPlan memory_;
  Ref<Storage> arena_;
  size_t end_of_checks_ = 0;
  BufferId random_state_ = no_buffer;

  std::vector<size_t> flexible_places_;
  std::vector<Operand> flexible_types_;  ///< By buffer; empty if none is flexible.
  bool lengths_changed_ = false;
  bool outgrown_ = false;

  std::vector<double> microseconds_;  ///< By instruction, summed; empty unless kernels are timed.
  int64_t timed_runs_ = 0;
};

}  // namespace spool::detail
