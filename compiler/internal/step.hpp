// What a CompiledStep points to: a bounded cache of plans.
#pragma once
#include "compiler/internal/plan.hpp"
#include "core/internal/warn.hpp"

namespace spool::detail {

class Step {
 public:
  explicit Step(const CompileOptions& options);
  static Step& of(const CompiledStep& step) { return *step.step_; }

  /// Refuses, in the name of `who`, a step that has never been called or prepared.
  const Plan& last_plan(const char* who) const;
  const CompileOptions& options() const { return options_; }

  void prepare(std::span<const Tensor> arguments, const StepFunction& function);
  std::span<Tensor> call(std::span<const Tensor> arguments, const StepFunction& function);
  RunStatus try_run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) noexcept;

  void note_list(size_t place);
  void lock() { locked_ = true; }
  void time_kernels(bool on);
  StepReport report() const;

 private:
  Plan* find(std::span<const Tensor> arguments, bool may_allocate);
  const Plan* plan_but_for_variables(std::span<const Tensor> arguments) const;
  Plan& plan_for(std::span<const Tensor> arguments, const StepFunction& function, bool will_run);
  Plan& add_plan(Recording recording, std::span<const Tensor> arguments);
  void call_directly(std::span<const Tensor> arguments, const StepFunction& function);

  CompileOptions options_;
  Arena arena_;
  std::vector<std::unique_ptr<Plan>> plans_;  ///< The one used last comes first.
  std::vector<Tensor> results_;
  Causes causes_;
  int64_t recordings_ = 0;
  int64_t dropped_plans_ = 0;
  int64_t skipped_steps_ = 0;
  size_t list_place_ = 0;
  bool locked_ = false;
  bool timed_ = false;
};

}  // namespace spool::detail
