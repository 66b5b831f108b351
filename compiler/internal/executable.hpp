// A graph made ready to run on one device: what a plan sees of it, and what all devices share.
#pragma once
#include <spool/compiler/step_report.hpp>

#include <chrono>
#include <cstdlib>

#include "compiler/internal/checks.hpp"
#include "compiler/internal/memory_plan.hpp"

namespace spool::detail {

struct Outcome {
  Fault fault;           ///< Set if a check failed, in which case the outputs mean nothing.
  bool skipped = false;  ///< A gradient was not finite. The outputs are there, and the state is unchanged.
};

/// Host memory that the plans of one step share, since only one of them runs at a time.
class Arena {
 public:
  /// Growing moves it, and keeps no values.
  void reserve(int64_t bytes);
  std::byte* data() const { return memory_.get(); }
  int64_t bytes() const { return bytes_; }

 private:
  /// Not from the block cache, which would keep each size that it outgrows.
  std::unique_ptr<std::byte, void (*)(void*)> memory_{nullptr, free_to_system};
  int64_t bytes_ = 0;
};

class Executable {
 public:
  virtual ~Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// As it is run, with the lengths last bound.
  const Graph& graph() const { return graph_; }
  const MemoryPlan& memory() const { return memory_; }
  const std::vector<int64_t>& scratch_bytes() const { return scratch_bytes_; }

  /// For value `input` of Graph::inputs.
  void bind(size_t input, void* address, const Operand& type) noexcept;
  /// Follows the lengths that were bound. False if the graph does not hold for them, or if they need a larger
  /// arena and it may not grow.
  bool adapt(bool may_grow) { return !lengths_changed_ || follow_lengths(may_grow); }
  virtual Outcome run() noexcept = 0;
  /// This one copies on the host.
  virtual void copy_output(size_t output, void* to) const noexcept;

  void time_kernels(bool on);
  /// All but what the step counts.
  StepReport report() const;

 protected:
  struct Needs {
    int64_t scratch_bytes;
    int64_t multiply_adds;
  };

  explicit Executable(Graph graph) : graph_(std::move(graph)) {}
  /// Chooses all kernels and lays out the memory, once the passes are through.
  void build();

  /// Picks the kernel of an instruction, for the lengths that it has now.
  virtual Needs choose(size_t place) = 0;
  /// Sets `memory_`, and allocates it.
  virtual void lay_out() = 0;
  virtual std::byte* address_of(const Value& value) const { return bases_[value.buffer] + value.offset; }
  /// The part of Graph::undo that is in host memory.
  void restore_host_state() const noexcept;
  /// Adds the time since `start` to the instruction's.
  void note_time(size_t place, std::chrono::steady_clock::time_point start) noexcept;

  Graph graph_;
  Checks checks_;
  MemoryPlan memory_;
  std::vector<std::byte*> bases_;       ///< By buffer.
  std::vector<int64_t> scratch_bytes_;  ///< By instruction: the room that each has.
  std::vector<double> microseconds_;    ///< By instruction, summed; empty unless kernels are timed.
  int64_t timed_runs_ = 0;
  bool copies_arguments_ = false;  ///< Then flexible arguments need room too.

 private:
  bool follow_lengths(bool may_grow);
  bool retype(Instruction& instruction);

  std::vector<int64_t> multiply_adds_;
  std::vector<size_t> flexible_places_;
  std::vector<Operand> flexible_types_;  ///< By buffer; empty if none is flexible.
  bool lengths_changed_ = false;
  bool outgrown_ = false;
};

}  // namespace spool::detail
