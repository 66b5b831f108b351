#include "compiler/internal/plan.hpp"

#include <spool/core/settings.hpp>
#include <unordered_map>

#include "compiler/internal/guards.hpp"
#include "compiler/internal/target.hpp"

namespace spool::detail {
namespace {

/// Whether anyone but the plan and the leaf could see a change to the gradient.
bool is_kept_elsewhere(const Tensor& gradient, const Tensor& leaf) {
  const TensorImpl& self = impl(gradient);
  if (self.references > (impl(leaf).grad.is_same(gradient) ? 2 : 1) || self.requires_grad) return true;
  if (self.layout == Layout::strided) return !self.storage->unique();
  const auto is_shared = [](const Tensor& part, int32_t owners) {
    return !impl(part).unique() || impl(part).storage->references > owners;
  };
  return is_shared(self.parts.extent, 1) || is_shared(self.parts.indices, 1) ||
         is_shared(self.parts.values, 2);
}

}  // namespace

Plan::Plan(Recording recording, bool optimize, Arena& arena, std::span<const std::unique_ptr<Plan>> others)
    : recording_(std::move(recording)),
      arena_(arena),
      optimize_(optimize && !recording_.hides_overlap),
      threads_(get_num_threads()),
      program_(target_for(recording_.graph.buffers).prepare(recording_.graph, optimize_, arena_)) {
  std::unordered_map<const TensorImpl*, std::shared_ptr<Tensor>> existing;
  for (const std::unique_ptr<Plan>& other : others) {
    for (size_t i = 0; i < other->gradients_.size(); ++i)
      existing.emplace(other->shareable_leaf(other->recording_.gradients_left[i]), other->gradients_[i]);
  }
  existing.erase(nullptr);
  for (const GradientLeft& left : recording_.gradients_left) {
    const auto found = existing.find(shareable_leaf(left));
    const bool fits = found != existing.end() &&
                      impl(*found->second).type == program_->graph().outputs[left.form.first_value].type &&
                      found->second->device() == left.form.device;
    gradients_.push_back(fits ? found->second : std::make_shared<Tensor>(allocate(left.form)));
  }
}

const TensorImpl* Plan::shareable_leaf(const GradientLeft& left) const {
  const Subject& subject = recording_.subjects[left.subject];
  return subject.argument || left.form.layout != Layout::strided ? nullptr : &impl(subject.tensor);
}

void Plan::follow_thread_count() {
  if (threads_ == get_num_threads()) return;
  program_ = target_for(recording_.graph.buffers).prepare(recording_.graph, optimize_, arena_);
  threads_ = get_num_threads();
}

Tensor Plan::allocate(const Form& form) const {
  if (!form.defined) return {};
  const auto part = [&](size_t i) {
    const Operand& type = program_->graph().outputs[form.first_value + i].type;
    return TensorImpl::make(type, Storage::allocate(type.span_bytes(), form.device));
  };
  if (form.layout == Layout::strided) return part(0);
  return make_sparse(form.layout, form.type.shape, {part(0), part(1), part(2), form.sparse_dim});
}

bool Plan::has_room(const Tensor& tensor, const Form& form) const noexcept {
  for (size_t i = 0; i < form.value_count(); ++i) {
    if (impl(part_of(tensor, i)).storage->bytes <
        program_->graph().outputs[form.first_value + i].type.span_bytes())
      return false;
  }
  return true;
}

void Plan::fill(const Tensor& tensor, const Form& form) const noexcept {
  for (size_t i = 0; i < form.value_count(); ++i) {
    TensorImpl& part = impl(part_of(tensor, i));
    const Value& output = program_->graph().outputs[form.first_value + i];
    // A flexible length may have changed since the tensor was made.
    if (form.layout != Layout::strided || part.type.numel != output.type.numel) part.type = output.type;
    program_->copy_output(form.first_value + i, part.data());
    ++part.storage->version;
  }
}

bool Plan::accept(std::span<const Tensor> arguments, bool may_allocate) {
  if (!variables_hold(recording_) || !holds_for(recording_, arguments)) return false;
  if (may_allocate) follow_thread_count();
  for (size_t input = 0; input < recording_.inputs.size(); ++input) {
    const Form& form = recording_.inputs[input].form;
    if (recording_.inputs[input].pinned.defined()) continue;
    for (size_t i = 0; i < form.value_count(); ++i) {
      const TensorImpl& part = impl(part_of(input_tensor(recording_, input, arguments), i));
      program_->bind(form.first_value + i, part.data(), part.type);
    }
  }
  if (!program_->adapt(may_allocate)) return false;
  for (size_t i = 0; i < gradients_.size(); ++i) {
    const GradientLeft& left = recording_.gradients_left[i];
    const Subject& subject = recording_.subjects[left.subject];
    // Without allocating, a leaf's earlier gradient may be overwritten, but never that of another leaf.
    const bool is_taken =
        (may_allocate || subject.argument) && is_kept_elsewhere(*gradients_[i], subject.tensor_in(arguments));
    if (!is_taken && has_room(*gradients_[i], left.form)) continue;
    if (!may_allocate) return false;
    *gradients_[i] = allocate(left.form);
  }
  return true;
}

void Plan::allocate_results(std::vector<Tensor>& results) const {
  results.clear();
  for (const Form& form : recording_.results) {
    const Tensor& result = results.emplace_back(allocate(form));
    if (!result.defined()) continue;
    impl(result).from_replay = true;
    impl(result).history_lost = form.history_lost;
  }
}

void Plan::fill_leftovers() {
  for (const auto& [storage, output] : recording_.leftovers) {
    const Ref<Storage> memory = Storage::allocate(storage->bytes, storage->device);
    program_->copy_output(output, memory->data);
    std::swap(storage->data, memory->data);
    storage->kind = Storage::Kind::owned;
  }
}

bool Plan::can_fill(std::span<const Tensor> outputs) const noexcept {
  if (outputs.size() != recording_.results.size()) return false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Form& form = recording_.results[i];
    if (!form.defined) continue;
    if (!outputs[i].defined() || form.layout != Layout::strided) return false;
    const TensorImpl& output = impl(outputs[i]);
    const Operand& type = program_->graph().outputs[form.first_value].type;
    // A result of one element fits any such shape, so that a loss can go into a plain float.
    const bool fits =
        output.type == type || (output.type.dtype == type.dtype && output.type.numel == 1 && type.numel == 1);
    const Storage& storage = *output.storage;
    if (!fits || output.layout != Layout::strided || storage.read_only ||
        storage.kind == Storage::Kind::recorded || storage.device != form.device) {
      return false;
    }
  }
  return true;
}

Outcome Plan::run(std::span<const Tensor> arguments, std::span<const Tensor> outputs) noexcept {
  const Outcome outcome = program_->run();
  if (outcome.fault) return outcome;
  for (size_t i = 0; i < outputs.size(); ++i) fill(outputs[i], recording_.results[i]);
  if (outcome.skipped) return outcome;
  leave_host_state(recording_, arguments);
  for (size_t i = 0; i < gradients_.size(); ++i) {
    const GradientLeft& left = recording_.gradients_left[i];
    fill(*gradients_[i], left.form);
    TensorImpl& leaf = impl(recording_.subjects[left.subject].tensor_in(arguments));
    leaf.grad = left.in_closure.defined() ? left.in_closure : *gradients_[i];
    leaf.grad_dropped &= left.adds;
  }
  return outcome;
}

}  // namespace spool::detail
