#include "core/internal/variable.hpp"

#include <mutex>

#include "core/internal/compiler.hpp"
#include "core/internal/context.hpp"

namespace spool {
namespace detail {
namespace {

/// Guards all links between handles and their mirrors.
std::mutex& links_mutex() {
  static auto* const mutex =
      new std::mutex;  // Never destroyed: static tensors may outlive this file's objects.
  return *mutex;
}

/// What the handles point to that are never followed.
constinit Variable nobody;

/// The log, if this thread is running the function of a step.
VariableLog* active_log() { return recording() ? context.recorder->variables : nullptr; }

bool is_from_outside(const Tensor& tensor) {
  return tensor.defined() && impl(tensor).recording != context.recorder->serial;
}

}  // namespace

std::shared_ptr<Variable> Variable::of(const Tensor& handle) {
  const std::lock_guard lock(links_mutex());
  if (Variable* known = handle.variable_) {
    if (known == &nobody || known->handle_ == &handle) return known->self_;
    known->set_heir(nullptr);
  }
  auto variable = std::make_shared<Variable>(handle);
  handle.variable_ = variable.get();
  return variable->self_ = variable;
}

void Variable::ignore(const Tensor& handle) noexcept { handle.variable_ = &nobody; }

template <class Change>
SPOOL_NEVER_INLINE void Variable::report(const Change& change) noexcept {
  if (this == &nobody) return;
  const std::lock_guard lock(links_mutex());
  change();
  ++changes_;
  if (handle_ != nullptr && (heir_ != nullptr || self_.use_count() > 1)) return;
  if (handle_ != nullptr) handle_->variable_ = nullptr;
  const std::shared_ptr<Variable> last = std::move(self_);
}

void Variable::set_heir(const Tensor* heir) noexcept {
  if (heir_ != nullptr) heir_->variable_ = nullptr;
  heir_ = heir;
  if (heir != nullptr) heir->variable_ = this;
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
    if (variable && places_.try_emplace(variable.get(), entries_.size()).second)
      entries_.push_back({std::move(variable), before, read});
  } catch (const std::bad_alloc&) {
    out_of_memory_ = true;
  }
}

std::vector<VariableLog::Entry> VariableLog::take_entries() {
  if (out_of_memory_) throw std::bad_alloc();
  // What the step made and has destroyed again were its local variables.
  std::erase_if(entries_,
                [](const Entry& entry) { return !entry.read && entry.variable->handle() == nullptr; });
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
  if (Variable* variable = source.variable_)
    variable->report([&] { variable->moved(source, log != nullptr ? nullptr : this); });
}

void Tensor::assigned_over(const Tensor& earlier) noexcept {
  VariableLog* log = active_log();
  if (log != nullptr && is_from_outside(earlier)) log->note(*this, earlier, false);
  if (log != nullptr && is_from_outside(*this)) log->note(*this, {}, false);
  if (is_followed()) variable_->report([&] { variable_->assigned(*this); });
}

void Tensor::drop() noexcept {
  if (is_followed()) variable_->report([&] { variable_->destroyed(*this); });
  if (impl_ != nullptr && impl_->release()) delete TensorImpl::of(*this);
}

}  // namespace spool
