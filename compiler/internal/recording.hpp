// A step as it was recorded: its graph, the host state under which that holds, and what it leaves behind
// there.
#pragma once
#include <spool/compiler/compile.hpp>

#include <optional>

#include "compiler/internal/value_graph.hpp"
#include "core/internal/variable.hpp"

namespace spool::detail {

/// A tensor that enters or leaves the graph, as one value or, if sparse, as three.
struct Form {
  Form() = default;
  Form(const Tensor& tensor, size_t first);
  size_t value_count() const { return !defined ? 0 : layout == Layout::strided ? 1 : 3; }

  Operand type;
  size_t first_value = 0;  ///< In Graph::inputs or Graph::outputs.
  int64_t sparse_dim = 0;
  Layout layout = Layout::strided;
  Device device = Device::cpu;
  bool defined = false;
  bool is_number = false;
  bool history_lost = false;
};

/// Value `i` of a tensor's form: the tensor itself, or one of its parts.
inline const Tensor& part_of(const Tensor& tensor, size_t i) {
  const TensorImpl& self = impl(tensor);
  if (self.layout == Layout::strided) return tensor;
  return i == 0 ? self.parts.extent : i == 1 ? self.parts.indices : self.parts.values;
}

/// A tensor whose flag or gradient the step used: an argument, or one from the closure.
struct Subject {
  const Tensor& tensor_in(std::span<const Tensor> arguments) const {
    return argument ? arguments[*argument] : tensor;
  }

  std::optional<size_t> argument;
  Tensor tensor;
  Ref<Storage> storage;  ///< Of a tensor from the closure; Module::to() replaces it.
  std::optional<bool> required_grad;
  std::optional<bool> leaves_requires_grad;
  bool was_leaf = true;
  bool clears_grad = false;
  bool drops_grad = false;  ///< It is cleared although eager code would leave one.
  /// The step used its gradient or differentiated with respect to it, so it must be known if it comes twice.
  bool has_identity = false;
};

/// An argument, or a gradient that the step found in place.
struct StepInput {
  Form form;
  std::optional<size_t> grad_of;  ///< A subject. Arguments come first, in their order.
  bool has_identity = false;      ///< As of its subject: it must not be another input or in the closure too.
  bool written = false;           ///< It must then share no memory with another input or the closure.
  /// Set if it did share, and was therefore recorded as a tensor of the closure: only this one will do.
  Tensor pinned;
};

struct GradientLeft {
  size_t subject;
  Form form;
  Tensor in_closure;  ///< Set if the gradient lies in memory of the closure, where it is then to stay.
  bool adds;          ///< To what the step found, so it still lacks what another step has dropped.
};

struct FlagUse {
  std::shared_ptr<bool> flag;
  bool original;  ///< As the recording found it.
  std::optional<bool> required;
  std::optional<bool> left;
};

/// A storage of the closure.
struct StorageUse {
  Storage* storage;
  bool written;
};

/// A variable of the closure, with the tensor that it had before the step and the one that the step left.
struct VariableUse {
  std::shared_ptr<Variable> variable;
  Tensor before;
  Tensor after;
  uint32_t relocations = 0;
  bool guarded = true;  ///< A replay needs it to hold `after`.
};

/// A storage that the step made and the program still holds, such as a cache or an LSTM's state.
struct Leftover {
  Ref<Storage> storage;
  size_t output;  ///< In Graph::outputs.
};

struct Recording {
  /// Whether the step changed its closure, so that the next call would not do the same.
  bool serves_once() const { return reassigns || !leftovers.empty(); }

  ValueGraph graph;
  size_t argument_count = 0;
  std::vector<StepInput> inputs;
  std::vector<Form> results;
  std::vector<GradientLeft> gradients_left;
  std::vector<Subject> subjects;
  std::vector<FlagUse> flags;
  std::vector<VariableUse> variables;
  mutable uint64_t variables_seen_at = 0;  ///< Variable::changes() when all of them were as recorded.
  std::vector<Leftover> leftovers;
  std::vector<StorageUse> storages;  ///< Sorted by address.
  std::vector<Storage*> written_storages;
  bool grad_enabled = true;
  bool reassigns = false;  ///< The step gave another tensor to a variable that it had read.
  /// The step leaves tensors in its closure, and never reads them. They get no values.
  bool leaves_unread = false;
  bool borrows = false;  ///< One of `storages` is borrowed.
  /// Two of `storages` overlap, and one of them is written. The graph shows them apart, so no pass may run.
  bool hides_overlap = false;
};

/// Calls `function` on stand-ins for the arguments, and notes its ops without running them. Host state is
/// left as it was, but for the variables that it assigns, and after an error those too. `earlier` is a
/// recording that holds for the same call, if there is one.
Recording record_step(const StepFunction& function, std::span<const Tensor> arguments,
                      const CompileOptions& options, const Recording* earlier);

/// Gives the variables that the step assigned their earlier tensors again.
void take_back_assignments(const Recording& recording);

}  // namespace spool::detail
