// The buffer graph: a step as kernels over memory. Each target lowers the recording to its own.
#pragma once
#include <vector>

#include "core/internal/op.hpp"
#include "core/internal/storage.hpp"

namespace spool::detail {

using BufferId = size_t;
inline constexpr BufferId no_buffer = ~size_t{0};

/// One storage of the step.
struct Buffer {
  enum class Kind {
    temporary,     ///< Made by the step; lives in the arena.
    argument,      ///< Given anew on each call: an argument, or a gradient that was there before the call.
    lasting,       ///< From the closure: a weight, an optimizer's state, a constant.
    random_state,  ///< The calling thread's.
  };

  Kind kind = Kind::temporary;
  int64_t bytes = 0;
  Ref<Storage> storage;  ///< Of a lasting buffer.
  Device device = Device::cpu;
  /// Its length follows that of an argument from call to call, so passes leave its readers and writers alone.
  bool flexible = false;
};

/// A view of a buffer. Which version it holds follows from its place in the order of instructions.
struct Value {
  bool present() const { return buffer != no_buffer; }
  bool operator==(const Value&) const = default;

  BufferId buffer = no_buffer;
  int64_t offset = 0;  ///< In bytes.
  Operand type;
};

/// An op with a kernel: it reads its inputs and writes its results. Views and composed ops leave no trace.
struct Instruction {
  const Op* op = nullptr;  ///< Null once a pass has dropped it, until that pass ends.
  Attrs attrs;
  std::vector<Value> inputs;
  std::vector<Value> results;
};

/// False if all that it would do is write no elements. No target runs such an instruction.
bool has_work(const Instruction& instruction);

/// State that is written before the last check, and the copy that restores it if a check fails.
struct Undo {
  Value state;
  Value saved;
};

/// The memory of a step, and where values enter and leave it.
struct Frame {
  std::vector<Buffer> buffers;
  /// The arguments in order, then the gradients that were read. A sparse tensor gives its three parts.
  std::vector<Value> inputs;
  /// The results in order, then the gradients that are left behind. Copied out after the last instruction.
  std::vector<Value> outputs;
  bool may_skip = false;  ///< Recorded with skip_nonfinite.

  /// Whether the value is contiguous and fills its buffer.
  bool covers_buffer(const Value& value) const;
};

struct Graph : Frame {
  BufferId add_temporary(int64_t bytes, Device device);
  /// Whether the instruction writes anything that outlasts the step.
  bool writes_state(const Instruction& instruction) const;
  /// Whether the instruction can fail, or writes state although a skipped step needs its other results. The
  /// latter must come before the step knows whether it is skipped, and be undone.
  bool counts_as_check(const Instruction& instruction) const;
  /// The place after the last such instruction.
  size_t end_of_checks() const;

  std::vector<Instruction> code;
  std::vector<Undo> undo;  ///< Filled by the last pass, add_undo().
};

/// An instruction as Op::check and Op::choose see it. It points into the instruction.
class InstructionCall {
 public:
  explicit InstructionCall(const Instruction& instruction);
  Call call() const;

  /// A fused instruction may have more operands than an op that apply_op() runs.
  static constexpr size_t most_operands = 16;

 private:
  const Instruction& instruction_;
  const Operand* inputs_[most_operands] = {};
  const Operand* results_[most_operands] = {};
};

}  // namespace spool::detail
