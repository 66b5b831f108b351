#include "compiler/src/step.hpp"

#include <algorithm>

#include "compiler/src/guards.hpp"
#include "core/src/context.hpp"
#include "core/src/parallel.hpp"

namespace spool {
namespace detail {
namespace {

/// Whether the outermost step that this thread is recording has skip_nonfinite.
constinit thread_local bool outer_step_skips = false;

std::string describe(std::span<const Tensor> arguments) {
  std::string text;
  for (const Tensor& argument : arguments) {
    if (!text.empty()) text += ", ";
    text += argument.defined() ? fmt::format("{} {}", argument.dtype(), argument.shape()) : "undefined";
  }
  return text;
}

}  // namespace

Step::Step(const CompileOptions& options) : options_(options) {
  if (options.max_plans < 1) fail("compile", "max_plans must be at least 1, got {}", options.max_plans);
}

const Plan& Step::last_plan(const char* who) const {
  if (plans_.empty()) fail(who, "the step has no plan yet; call it, or prepare() it, first");
  return *plans_.front();
}

Plan* Step::find(std::span<const Tensor> arguments, bool may_allocate) {
  for (auto plan = plans_.begin(); plan != plans_.end(); ++plan) {
    if (!(*plan)->accept(arguments, may_allocate)) continue;
    if (plan != plans_.begin()) std::rotate(plans_.begin(), plan, plan + 1);
    return plans_.front().get();
  }
  return nullptr;
}

Plan& Step::plan_for(std::span<const Tensor> arguments, const StepFunction& function) {
  if (Plan* plan = find(arguments, true)) return *plan;
  if (locked_) {
    fail(
        "compile",
        "the step is locked, and has no plan for ({}) with these strides, training flags, frozen parameters, "
        "gradients and tensors in the closure; prepare() it before lock()",
        describe(arguments));
  }
  std::erase_if(plans_, [](const auto& plan) { return abandoned_subject(plan->recording()) != nullptr; });
  const ScopedValue skips(outer_step_skips, options_.skip_nonfinite);
  const ScopedValue unobserved(context.observer, nullptr);
  auto plan = std::make_unique<Plan>(record_step(function, arguments, options_), options_.optimize);
  ++recordings_;
  if (!plan->accept(arguments, true))
    fail("compile",
         "the step replaced a tensor's storage while it was recorded, as Module::to() does; do that outside");
  plan->program().time_kernels(timed_);
  plans_.insert(plans_.begin(), std::move(plan));
  if (plans_.size() > static_cast<size_t>(options_.max_plans)) plans_.pop_back();
  return *plans_.front();
}

/// Within another recording, which so takes in this step's ops, and in anomaly mode.
void Step::call_directly(std::span<const Tensor> arguments, const StepFunction& function) {
  if (recording() && options_.skip_nonfinite && !outer_step_skips) {
    fail("compile",
         "a step with skip_nonfinite is called from one without; give the outer step that option too");
  }
  results_ = function(arguments);
  for (Tensor& result : results_) {
    if (!result.defined()) continue;
    result = result.detach().clone();
    impl(result).from_replay = true;
  }
}

std::span<Tensor> Step::call(std::span<const Tensor> arguments, const StepFunction& function) {
  if (recording() || !context.replay_enabled) {
    call_directly(arguments, function);
    return results_;
  }
  Plan& plan = plan_for(arguments, function);
  plan.allocate_results(results_);
  const Outcome outcome = plan.run(arguments, results_);
  if (outcome.fault) throw_fault("compile", outcome.fault);
  skipped_steps_ += outcome.skipped ? 1 : 0;
  return results_;
}

RunStatus Step::try_run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) noexcept {
  Plan* plan = recording() ? nullptr : find(inputs, false);
  if (plan == nullptr) return RunStatus::no_plan;
  if (!plan->can_fill(outputs)) return RunStatus::bad_output;
  const SerialScope one_thread;
  const Outcome outcome = plan->run(inputs, outputs);
  skipped_steps_ += outcome.skipped ? 1 : 0;
  return outcome.fault ? RunStatus::bad_value : outcome.skipped ? RunStatus::skipped : RunStatus::ok;
}

void Step::time_kernels(bool on) {
  timed_ = on;
  for (const std::unique_ptr<Plan>& plan : plans_) plan->program().time_kernels(on);
}

StepReport Step::report() const {
  StepReport report = plans_.empty() ? StepReport() : plans_.front()->program().report();
  report.recordings = recordings_;
  report.skipped_steps = skipped_steps_;
  return report;
}

Tensor number_argument(Number value, bool single_precision) {
  Tensor tensor = constant(value, single_precision ? DType::f32 : value.dtype());
  impl(tensor).is_number = true;
  return tensor;
}

}  // namespace detail

const char* name_of(RunStatus status) noexcept {
  constexpr const char* names[] = {"ok", "bad_value", "skipped", "no_plan", "bad_output"};
  return names[static_cast<int>(status)];
}

CompiledStep::CompiledStep(const CompileOptions& options) : step_(std::make_shared<detail::Step>(options)) {}

void CompiledStep::lock() { step_->lock(); }
void CompiledStep::time_kernels(bool on) { step_->time_kernels(on); }
StepReport CompiledStep::report() const { return step_->report(); }

RunStatus CompiledStep::try_run(std::initializer_list<Tensor> inputs,
                                std::initializer_list<Tensor> outputs) const noexcept {
  return step_->try_run({inputs.begin(), inputs.size()}, {outputs.begin(), outputs.size()});
}

RunStatus CompiledStep::try_run(std::span<const Tensor> inputs,
                                std::span<const Tensor> outputs) const noexcept {
  return step_->try_run(inputs, outputs);
}

std::span<Tensor> CompiledStep::call(std::span<const Tensor> arguments,
                                     const detail::StepFunction& function) const {
  return step_->call(arguments, function);
}

void CompiledStep::plan(std::span<const Tensor> arguments, const detail::StepFunction& function) const {
  if (detail::recording()) detail::fail("prepare", "cannot be called while another step is recorded");
  step_->plan_for(arguments, function);
}

}  // namespace spool
