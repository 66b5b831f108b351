#include "compiler/internal/guards.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/internal/context.hpp"

namespace spool::detail {
namespace {

bool fits(const Frame& graph, const Value& value, const TensorImpl& given) {
  if (given.storage->kind == Storage::Kind::recorded) return false;
  if (!graph.buffers[value.buffer].flexible) return given.type == value.type;
  return given.type.contiguous && given.type.dtype == value.type.dtype &&
         given.type.rank() == value.type.rank();
}

bool fits(const Frame& graph, const StepInput& input, const Tensor& tensor) {
  const Form& form = input.form;
  if (!tensor.defined() || !form.defined) return tensor.defined() == form.defined;
  const TensorImpl& given = impl(tensor);
  if (input.pinned.defined()) return tensor.is_same(input.pinned);
  if (given.layout != form.layout || given.is_number != form.is_number ||
      given.storage->device != form.device)
    return false;
  if (input.written && given.storage->read_only) return false;
  if (form.layout == Layout::strided) {
    const Value& value = graph.inputs[form.first_value];
    // A length of 1 broadcasts, and so may take other paths through the code.
    return fits(graph, value, given) && (!graph.buffers[value.buffer].flexible || given.type.numel > 1);
  }
  if (given.type != form.type || given.parts.dim != form.sparse_dim) return false;
  for (size_t i = 0; i < form.value_count(); ++i) {
    if (!fits(graph, graph.inputs[form.first_value + i], impl(part_of(tensor, i)))) return false;
  }
  return true;
}

bool is_as_recorded(const Subject& subject, const Tensor& tensor) {
  if (!tensor.defined()) return false;
  const TensorImpl& now = impl(tensor);
  return subject.required_grad.value_or(now.requires_grad) == now.requires_grad &&
         subject.was_leaf == !now.node && (subject.argument || subject.storage == now.storage);
}

bool has_moved(const VariableUse& use) { return use.variable->relocations() != use.relocations; }

bool share_memory(const Storage& a, const Storage& b) {
  const auto start = [](const Storage& storage) { return reinterpret_cast<intptr_t>(storage.data); };
  return &a == &b || (start(a) < start(b) + b.bytes && start(b) < start(a) + a.bytes);
}

/// Whether the closure has the input's storage or the input itself, and that matters.
bool meets_closure(const Recording& recording, const StepInput& input, const Tensor& tensor) {
  Storage* storage = impl(tensor).storage.get();
  if (storage->unique()) return false;
  const auto use = std::ranges::lower_bound(recording.storages, storage, {}, &StorageUse::storage);
  if (use == recording.storages.end() || use->storage != storage) return false;
  return input.written || use->written ||
         std::ranges::any_of(recording.subjects, [&](const Subject& subject) {
           return (input.has_identity || subject.has_identity) && subject.tensor.is_same(tensor);
         });
}

}  // namespace

const Tensor& input_tensor(const Recording& recording, size_t input, std::span<const Tensor> arguments) {
  const std::optional<size_t>& subject = recording.inputs[input].grad_of;
  return subject ? impl(recording.subjects[*subject].tensor_in(arguments)).grad : arguments[input];
}

bool variables_hold(const Recording& recording) {
  const uint64_t now = Variable::changes();
  if (recording.variables_seen_at == now) return true;
  const bool hold = std::ranges::all_of(recording.variables, [](const VariableUse& use) {
    return use.variable->value() == TensorImpl::of(use.after) || !use.guarded;
  });
  if (hold && std::ranges::none_of(recording.variables, has_moved)) recording.variables_seen_at = now;
  return hold;
}

bool is_in_doubt(const Recording& recording, std::span<const Tensor> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].defined() && impl(arguments[i]).history_lost != recording.inputs[i].form.history_lost)
      return true;
  }
  return recording.variables_seen_at != Variable::changes() &&
         std::ranges::any_of(recording.variables, has_moved);
}

bool is_obsolete(const Recording& recording) {
  std::unordered_set<const TensorImpl*> held{nullptr};
  for (const VariableUse& use : recording.variables) held.insert(use.variable->value());
  return std::ranges::any_of(recording.variables, [&](const VariableUse& use) {
    return !held.contains(TensorImpl::of(use.after)) || has_moved(use);
  });
}

bool overlaps_closure(const Recording& recording, const Storage& storage, bool written) {
  if (!recording.borrows && storage.kind != Storage::Kind::borrowed) return false;
  return std::ranges::any_of(recording.storages, [&](const StorageUse& use) {
    return (written || use.written) && use.storage != &storage && share_memory(*use.storage, storage);
  });
}

bool shares_unsafely(const Recording& recording, size_t input, std::span<const Tensor> arguments) {
  const StepInput& mine = recording.inputs[input];
  if (!mine.form.defined || mine.pinned.defined()) return false;
  const Tensor& tensor = input_tensor(recording, input, arguments);
  const Storage& storage = *impl(tensor).storage;
  if (meets_closure(recording, mine, tensor) || overlaps_closure(recording, storage, mine.written))
    return true;
  for (size_t other = 0; other < recording.inputs.size(); ++other) {
    const StepInput& theirs = recording.inputs[other];
    const bool written = mine.written || theirs.written;
    if (other == input || !theirs.form.defined || !(written || mine.has_identity || theirs.has_identity))
      continue;
    const Tensor& second = input_tensor(recording, other, arguments);
    if (second.is_same(tensor) || (written && share_memory(*impl(second).storage, storage))) return true;
  }
  return false;
}

bool holds_for(const Recording& recording, std::span<const Tensor> arguments) {
  if (arguments.size() != recording.argument_count || context.grad_enabled != recording.grad_enabled)
    return false;
  for (const FlagUse& use : recording.flags) {
    if (use.required.value_or(*use.flag) != *use.flag) return false;
  }
  for (const Subject& subject : recording.subjects) {
    if (!is_as_recorded(subject, subject.tensor_in(arguments))) return false;
  }
  for (size_t i = 0; i < recording.inputs.size(); ++i) {
    if (!fits(recording.graph, recording.inputs[i], input_tensor(recording, i, arguments))) return false;
  }
  for (size_t i = 0; i < recording.inputs.size(); ++i) {
    if (shares_unsafely(recording, i, arguments)) return false;
  }
  return true;
}

void leave_host_state(const Recording& recording, std::span<const Tensor> arguments) {
  for (Storage* storage : recording.written_storages) ++storage->version;
  for (size_t i = 0; i < recording.inputs.size(); ++i) {
    if (recording.inputs[i].written) ++impl(input_tensor(recording, i, arguments)).storage->version;
  }
  for (const FlagUse& use : recording.flags) {
    if (use.left) *use.flag = *use.left;
  }
  for (const Subject& subject : recording.subjects) {
    TensorImpl& tensor = impl(subject.tensor_in(arguments));
    if (subject.leaves_requires_grad) tensor.requires_grad = *subject.leaves_requires_grad;
    if (!subject.clears_grad) continue;
    if (tensor.grad.defined()) tensor.grad = {};
    tensor.grad_dropped = subject.drops_grad;
  }
}

}  // namespace spool::detail
