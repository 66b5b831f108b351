#include "core/internal/variable.hpp"

#include <mutex>

#include "core/internal/context.hpp"

namespace spool {
namespace detail {
namespace {

/// Guards all links between handles and their mirrors.
constinit std::mutex links_mutex;

/// The log, if this thread is running the function of a step.
VariableLog* active_log() { return recording() ? context.recorder->variables : nullptr; }

bool is_from_outside(const Tensor& tensor) {
  return tensor.defined() && impl(tensor).recording != context.recorder->serial;
}

}  // namespace

void Variable::link(const Tensor* handle, Variable* variable) noexcept {
  if (handle != nullptr) __atomic_store_n(&handle->variable_, variable, __ATOMIC_RELAXED);
}

std::shared_ptr<Variable> Variable::of(const Tensor& handle) {
  const std::lock_guard lock(links_mutex);
  if (Variable* known = handle.variable_) {
    if (known->heir_ == &handle) {
      known->set_heir(nullptr);
    } else if (std::shared_ptr<Variable> shared = known->weak_from_this().lock()) {
      return shared;
    } else {
      known->handle_ = nullptr;  // another thread is about to destroy it
    }
  }
  auto variable = std::make_shared<Variable>(handle);
  link(&handle, variable.get());
  return variable;
}

Variable::~Variable() {
  const std::lock_guard lock(links_mutex);
  link(handle_, nullptr);
  link(heir_, nullptr);
}

void Variable::set_heir(const Tensor* heir) noexcept {
  link(std::exchange(heir_, heir), nullptr);
  link(heir, this);
}

void Variable::moved(const Tensor& from, const Tensor* to) noexcept {
  if (&from == handle_) value_ = nullptr;
  set_heir(to);
}

void Variable::assigned(const Tensor& handle) noexcept {
  if (&handle == handle_) value_ = TensorImpl::of(handle);
  set_heir(nullptr);
}

void Variable::destroyed(const Tensor& handle) noexcept {
  if (&handle == heir_) return set_heir(nullptr);
  handle_ = std::exchange(heir_, nullptr);
  value_ = handle_ != nullptr ? TensorImpl::of(*handle_) : nullptr;
  if (handle_ != nullptr) ++relocations_;
}

void VariableLog::note(const Tensor& handle, const Tensor& before, bool read) noexcept {
  const ScopedValue unseen(context.recorder, nullptr);
  try {
    std::shared_ptr<Variable> variable = Variable::of(handle);
    if (places_.try_emplace(variable.get(), entries_.size()).second)
      entries_.push_back({std::move(variable), before, read});
  } catch (const std::bad_alloc&) {
    out_of_memory_ = true;
  }
}

void VariableLog::ignore(const Tensor& handle) {
  note(handle, {}, false);
  if (!out_of_memory_) ignored_.push_back(places_.at(Variable::of(handle).get()));
}

std::vector<VariableLog::Entry> VariableLog::take_entries() {
  if (out_of_memory_) throw std::bad_alloc();
  for (const size_t place : ignored_) entries_[place].variable = nullptr;
  // What the step made and has destroyed again were its local variables.
  std::erase_if(entries_, [](const Entry& entry) {
    return !entry.variable || (!entry.read && entry.variable->handle() == nullptr);
  });
  return std::move(entries_);
}

Tensor new_revision() { return allocate_host({0}, DType::u8); }

void depend_on(const Tensor& revision) {
  if (VariableLog* log = active_log(); log != nullptr && is_from_outside(revision))
    log->note(revision, revision, true);
}

}  // namespace detail

using namespace detail;

void Tensor::copied_from(const Tensor& source) noexcept {
  if (VariableLog* log = active_log(); log != nullptr && is_from_outside(*this)) {
    log->note(source, source, true);
    log->note(*this, {}, false);
  }
}

void Tensor::moved_from(Tensor& source) noexcept {
  VariableLog* log = active_log();
  const bool is_noted = log != nullptr && is_from_outside(*this);
  if (is_noted) {
    log->note(source, *this, true);
    log->note(*this, {}, false);
  }
  if (!source.is_followed() || !defined()) return;
  const std::lock_guard lock(links_mutex);
  if (source.variable_ != nullptr) source.variable_->moved(source, log != nullptr ? nullptr : this);
}

void Tensor::assigned_over(const Tensor& earlier) noexcept {
  VariableLog* log = active_log();
  if (log != nullptr && is_from_outside(earlier)) log->note(*this, earlier, false);
  if (log != nullptr && is_from_outside(*this)) log->note(*this, {}, false);
  if (!is_followed()) return;
  const std::lock_guard lock(links_mutex);
  if (variable_ != nullptr) variable_->assigned(*this);
}

void Tensor::drop() noexcept {
  if (is_followed()) [[unlikely]] {
    const std::lock_guard lock(links_mutex);
    if (variable_ != nullptr) variable_->destroyed(*this);
  }
  if (impl_ != nullptr && impl_->release()) delete TensorImpl::of(*this);
}

}  // namespace spool
