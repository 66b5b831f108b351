// The calling thread's modes, and the hooks through which a recording sees host state.
#pragma once
#include <memory>

#include "core/internal/op.hpp"
#include "core/internal/storage.hpp"

namespace spool::detail {

class VariableLog;

/// Receives the ops of a step instead of their kernels. compiler/ implements it.
class Recorder {
 public:
  virtual ~Recorder() = default;
  virtual void record(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results) = 0;
  /// A view, or an op that ran as its decomposition, which is all that came since position() was `first`.
  virtual void record_composite(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results,
                                size_t first) = 0;
  virtual size_t position() const = 0;
  /// A storage without values, for a result.
  virtual Ref<Storage> placeholder(int64_t bytes, Device device) = 0;
  virtual void reads_length(const Tensor& tensor) = 0;

  /// What follows depends on this tensor's storage and on whether it needs a gradient.
  virtual void uses(const Tensor& /*tensor*/) {}
  /// The next three are called before the access.
  virtual void accesses_requires_grad(const Tensor& /*tensor*/, bool /*writes*/) {}
  virtual void accesses_flag(const std::shared_ptr<bool>& /*flag*/, bool /*writes*/) {}
  virtual void accesses_grad(const Tensor& /*leaf*/, bool /*writes*/) {}
  /// grad() is about to differentiate with respect to `targets`, on a tape that ends in `leaves`.
  virtual void differentiates(Inputs /*targets*/, Inputs /*leaves*/) {}
  /// backward() or grad() has produced this.
  virtual void made_gradient(const Tensor& /*gradient*/) {}
  /// An optimizer is about to update `parameter` from its gradient.
  virtual void hands_grad_to_optimizer(const Tensor& /*parameter*/) {}

  uint32_t serial = 0;               ///< Never 0, and new for each recording.
  uint64_t first_sequence = 0;       ///< Nodes before this one were made outside the step.
  bool has_infinities = false;       ///< The step has made one on purpose, as for a mask.
  VariableLog* variables = nullptr;  ///< Set while the step's own code runs.
};

/// Sees every op that has run on this thread.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void ran(const Op& op, Inputs inputs, Inputs results) = 0;
  /// The op's backward rule gave these gradients.
  virtual void differentiated(const Op& op, Inputs input_grads) = 0;
};

struct Context {
  Recorder* recorder = nullptr;
  Observer* observer = nullptr;
  const Op* differentiating = nullptr;  ///< The op whose backward rule is running.
  bool composing = false;               ///< Within a composed op.
  Device device = Device::cpu;          ///< Where an op without inputs puts its result.
  /// Set when host code asks for a tensor's values, also if that is refused.
  bool values_were_read = false;
  bool grad_enabled = true;
  bool decomposes = false;     ///< Also where there is a kernel, so that a test can compare the two.
  bool replay_enabled = true;  ///< Otherwise a compiled step just calls its function.
};
inline constinit thread_local Context context;

inline bool recording() { return context.recorder != nullptr; }

/// Sets a variable until the end of the scope, as in `ScopedValue pause(context.recorder, nullptr)`.
template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, std::type_identity_t<T> value)
      : variable_(variable), previous_(std::exchange(variable, value)) {}
  ~ScopedValue() { variable_ = previous_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T& variable_;
  T previous_;
};

/// Host state that a step may branch on, such as a module's training flag: a plan is kept for each value.
inline bool read_flag(const std::shared_ptr<bool>& flag) {
  if (recording()) context.recorder->accesses_flag(flag, false);
  return *flag;
}
inline void write_flag(const std::shared_ptr<bool>& flag, bool value) {
  if (recording()) context.recorder->accesses_flag(flag, true);
  *flag = value;
}

/// The gradient that an optimizer is to use; undefined if there is none.
inline Tensor grad_for_update(const Tensor& parameter) {
  Tensor gradient = parameter.grad();
  if (recording() && gradient.defined()) context.recorder->hands_grad_to_optimizer(parameter);
  return gradient;
}

}  // namespace spool::detail
