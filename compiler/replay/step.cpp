#include "compiler/internal/step.hpp"

#include <algorithm>
#include <cstdlib>

#include "autograd/internal/tape.hpp"
#include "compiler/internal/guards.hpp"
#include "core/internal/context.hpp"
#include "core/internal/parallel.hpp"

namespace spool {
namespace detail {
namespace {

/// Whether the outermost step that this thread is recording has skip_nonfinite.
constinit thread_local bool outer_step_skips = false;

constexpr const char* reassigned = "the step assigned to a variable of its closure that it had read";
constexpr const char* use_copy = "make the tensor before the step, and write into it with copy_()";

std::string describe(std::span<const Tensor> arguments) {
  std::string text;
  for (const Tensor& argument : arguments) {
    if (!text.empty()) text += ", ";
    text += argument.defined() ? fmt::format("{} {}", argument.dtype(), argument.shape()) : "undefined";
  }
  return text;
}

[[noreturn]] void refuse_new_plan(std::span<const Tensor> arguments) {
  fail(
      "compile",
      "the step is locked, and has no plan for ({}) with these strides, training flags, frozen parameters, "
      "gradients and tensors in the closure; prepare() it before lock(), and change the closure with copy_()",
      describe(arguments));
}

}  // namespace

Step::Step(const CompileOptions& options) : options_(options) {
  if (options.max_plans < 1) fail("compile", "max_plans must be at least 1, got {}", options.max_plans);
  const char* verify = std::getenv("SPOOL_VERIFY");
  options_.verify |= verify != nullptr && std::string_view(verify) == "1";
}

const Plan& Step::last_plan(const char* who) const {
  if (plans_.empty()) fail(who, "the step has no plan yet; call it, or prepare() it, first");
  return *plans_.front();
}

Plan* Step::find(std::span<const Tensor> arguments, bool may_allocate) {
  for (auto plan = plans_.begin(); plan != plans_.end(); ++plan) {
    if (!(*plan)->accept(arguments, may_allocate)) continue;
    if (may_allocate && !locked_ && is_in_doubt((*plan)->recording(), arguments)) continue;
    if (plan != plans_.begin()) std::rotate(plans_.begin(), plan, plan + 1);
    return plans_.front().get();
  }
  return nullptr;
}

const Plan* Step::plan_but_for_variables(std::span<const Tensor> arguments) const {
  for (const std::unique_ptr<Plan>& plan : plans_) {
    if (!variables_hold(plan->recording()) && holds_for(plan->recording(), arguments)) return plan.get();
  }
  refuse_new_plan(arguments);
}

Plan& Step::plan_for(std::span<const Tensor> arguments, const StepFunction& function, bool will_run) {
  Plan* found = find(arguments, true);
  if (found != nullptr && !found->is_spent() && !(options_.verify && !found->recording().serves_once()))
    return *found;
  // A variable that was made anew may well hold the same tensor, which only a recording can tell.
  const Plan* outdated = found == nullptr && locked_ ? plan_but_for_variables(arguments) : nullptr;
  const ScopedValue skips(outer_step_skips, options_.skip_nonfinite);
  const ScopedValue unobserved(context.observer, nullptr);
  const ScopedValue own_warnings(causes_of_step, &causes_);
  Recording recording =
      record_step(function, arguments, options_, found != nullptr ? &found->recording() : nullptr);
  ++recordings_;
  try {
    if (found != nullptr && !found->is_spent()) {
      const std::string difference = first_difference(found->recording(), recording);
      if (difference.empty()) return *found;
      fail("compile",
           "verify found that the plan no longer does what the function does: {}. A plan freezes branches, "
           "counters and host values; pass what changes as an argument, or keep it in a tensor",
           difference);
    }
    if (outdated != nullptr && !first_difference(outdated->recording(), recording).empty())
      refuse_new_plan(arguments);
    if (recording.reassigns && (locked_ || !will_run)) fail("compile", "{}; {}", reassigned, use_copy);
    if (recording.reassigns) {
      warn("compile", "{}, so it is recorded anew on every call, which is slow; {}", reassigned, use_copy);
    } else if (recording.serves_once()) {
      warn(
          "compile",
          "the step leaves a tensor that it made in its closure. Only a call that records gives that values, "
          "so later calls either record anew, which is slow, or skip it, as try_run() does; return it, or {}",
          use_copy);
    }
  } catch (...) {
    take_back_assignments(recording);
    throw;
  }
  if (found != nullptr) plans_.erase(plans_.begin());
  return add_plan(std::move(recording), arguments);
}

Plan& Step::add_plan(Recording recording, std::span<const Tensor> arguments) {
  std::erase_if(plans_, [](const auto& plan) { return is_obsolete(plan->recording()); });
  auto plan = std::make_unique<Plan>(std::move(recording), options_.optimize, arena_, plans_);
  if (!plan->accept(arguments, true))
    fail("compile",
         "the step replaced a tensor's storage while it was recorded, as Module::to() does; do that outside");
  plan->program().time_kernels(timed_);
  plans_.insert(plans_.begin(), std::move(plan));
  if (plans_.size() > static_cast<size_t>(options_.max_plans)) {
    plans_.pop_back();
    if (++dropped_plans_ == options_.max_plans) {
      warn("compile",
           "the step has dropped {0} plans to keep {0}, and goes on recording, now for ({1}); raise "
           "max_plans, or pad the arguments to fewer shapes",
           options_.max_plans, describe(arguments));
    }
  }
  return *plans_.front();
}

void Step::note_list(size_t place) {
  if (place != list_place_ && !plans_.empty())
    fail("compile", "a list must be the same argument in every call of a step; compile() each form apart");
  list_place_ = place;
}

void Step::prepare(std::span<const Tensor> arguments, const StepFunction& function) {
  if (recording()) fail("prepare", "cannot be called while another step is recorded");
  plan_for(arguments, function, false);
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
    result = (has_live_history(result) ? result : result.detach()).clone();
    impl(result).from_replay = true;
  }
}

std::span<Tensor> Step::call(std::span<const Tensor> arguments, const StepFunction& function) {
  if (recording() || !context.replay_enabled) {
    call_directly(arguments, function);
    return results_;
  }
  Plan& plan = plan_for(arguments, function, true);
  plan.allocate_results(results_);
  const Outcome outcome = plan.run(arguments, results_);
  if (plan.recording().serves_once()) {
    if (outcome.fault || outcome.skipped) {
      take_back_assignments(plan.recording());
      if (plan.recording().reassigns) plan.spend();
    } else {
      plan.fill_leftovers();
      plan.spend();
    }
  }
  if (outcome.fault) throw_fault("compile", outcome.fault);
  skipped_steps_ += outcome.skipped ? 1 : 0;
  return results_;
}

RunStatus Step::try_run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) noexcept {
  Plan* plan = recording() ? nullptr : find(inputs, false);
  if (plan == nullptr || plan->recording().reassigns) return RunStatus::no_plan;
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
  report.total_arena_bytes = arena_.bytes();
  for (const std::unique_ptr<Plan>& plan : plans_) {
    if (&target_for(plan->recording().graph.buffers) != &cpu_target())
      report.total_arena_bytes += plan->program().memory().arena_bytes;
  }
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

void CompiledStep::note_list(size_t place) const { step_->note_list(place); }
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
  step_->prepare(arguments, function);
}

}  // namespace spool
