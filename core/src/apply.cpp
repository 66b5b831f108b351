#include "core/internal/apply.hpp"

#include <algorithm>
#include <optional>

#include "core/internal/backend.hpp"
#include "core/internal/compiler.hpp"
#include "core/internal/context.hpp"
#include "core/internal/dtypes.hpp"

namespace spool::detail {
namespace {

/// Whether the two may share an element, judging by the first and last byte of each.
bool overlaps(const TensorImpl& a, const TensorImpl& b) {
  const auto is_borrowed = [](const TensorImpl& tensor) {
    return tensor.storage->kind == Storage::Kind::borrowed;
  };
  if (a.storage != b.storage && !is_borrowed(a) && !is_borrowed(b)) return false;
  const auto start = [](const TensorImpl& tensor) {
    return reinterpret_cast<intptr_t>(tensor.storage->data) + tensor.offset;
  };
  return start(a) < start(b) + b.type.span_bytes() && start(b) < start(a) + a.type.span_bytes();
}

bool is_same_view(const TensorImpl& a, const TensorImpl& b) {
  return a.storage == b.storage && a.offset == b.offset && a.type == b.type;
}

void require_writable_memory(const char* who, const TensorImpl& target) {
  if (target.storage->read_only)
    fail(who, "cannot write into a read-only tensor of shape {}", target.type.shape);
  if (target.type.may_overlap_itself()) {
    fail(who, "cannot write into shape {} with strides {}, where elements share memory; clone() it first",
         target.type.shape, target.type.strides);
  }
}

/// Whether an in-place kernel would overwrite input `i` while it still reads it.
bool is_clobbered(const Op& op, Inputs inputs, size_t i) {
  for (size_t target = 0; target < op.updates && i >= op.updates; ++target) {
    if (inputs[target].defined() && overlaps(impl(inputs[target]), impl(inputs[i]))) return true;
  }
  return false;
}

bool needs_f32(const Op& op, const TensorImpl& input) {
  return is_half(input.type.dtype) && !op.keeps_half && op.view == nullptr;
}

bool needs_copy(const Op& op, Inputs inputs, size_t i) {
  return op.choose != nullptr &&
         ((!op.strided && !impl(inputs[i]).type.contiguous) || is_clobbered(op, inputs, i));
}

/// For inputs on several devices. A plain number lives on the host, and follows the tensors beside it.
SPOOL_COLD Device device_beside_numbers(const Op& op, Inputs inputs) {
  std::optional<size_t> first;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const TensorImpl& input = impl(inputs[i]);
    const Device device = input.storage->device;
    if (device == Device::cpu && (input.is_number || (input.storage->constant && input.type.rank() == 0)))
      continue;
    if (!first) first = i;
    if (device != inputs[*first].device()) {
      fail(op.name, "input {} is on {} and input {} on {}; move one with to()", *first,
           inputs[*first].device(), i, device);
    }
  }
  return inputs[first.value_or(0)].device();
}

/// What one look at the inputs tells.
struct Survey {
  Survey(const Op& op, Inputs inputs) {
    if (inputs.size() > 0) {
      require_defined(op.name, inputs[0]);
      device = impl(inputs[0]).storage->device;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined()) continue;
      const TensorImpl& input = impl(inputs[i]);
      if (input.layout != Layout::strided && !op.sparse) {
        fail(op.name, "has no sparse kernel, and input {} of shape {} is sparse; call to_dense() first", i,
             input.type.shape);
      }
      if (input.storage->device != device) {
        device = device_beside_numbers(op, inputs);
        needs_adapting = true;
      }
      if (input.storage->kind == Storage::Kind::recorded) require_values(op.name, *input.storage);
      if (input.is_view && context.grad_enabled) require_current_history(op.name, input);
      if (recording()) context.recorder->uses(inputs[i]);
      if (i < op.updates) require_writable_memory(op.name, input);
      needs_history |= input.requires_grad;
      history_lost |= input.history_lost;
      needs_adapting |=
          needs_f32(op, input) || ((!input.type.contiguous || op.updates > 0) && needs_copy(op, inputs, i));
      all_numbers &= input.is_number || input.storage->constant;
      any_number |= input.is_number;
    }
    needs_history &= context.grad_enabled && op.backward != nullptr;
  }

  Device device = context.device;
  bool needs_history = false;
  bool history_lost = false;
  bool needs_adapting = false;
  bool all_numbers = true;
  bool any_number = false;
};

/// One use of an op with a kernel, from its check to its run.
class KernelCall {
 public:
  KernelCall(const Op& op, Inputs inputs, const Attrs& attrs) : op_(op), inputs_(inputs), attrs_(attrs) {
    if (inputs.size() > max_inputs)
      fail(op.name, "takes at most {} inputs, got {}", max_inputs, inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      input_types_[i] = inputs[i].defined() ? &impl(inputs[i]).type : nullptr;
    op.check({op, attrs, {input_types_, inputs.size()}, {}}, declared_);
  }

  const ResultTypes& declared() const { return declared_; }

  TensorList allocate_results(Device device) const {
    TensorList results;
    results.reserve(std::max<size_t>(declared_.size(), op_.updates));
    for (size_t i = 0; i < op_.updates; ++i) results.push_back(inputs_[i]);
    for (size_t i = op_.updates; i < declared_.size(); ++i) {
      const int64_t bytes = declared_[i].numel * size_of(declared_[i].dtype);
      results.push_back(TensorImpl::make(declared_[i], recording()
                                                           ? context.recorder->placeholder(bytes, device)
                                                           : Storage::allocate(bytes, device)));
    }
    return results;
  }

  void run(Inputs results, Device device) const {
    if (recording()) return context.recorder->record(op_, attrs_, inputs_, results);
    const Operand* result_types[max_results];
    void* addresses[max_inputs + max_results];
    bool has_work = results.size() == 0 || op_.can_fail || op_.has_effects;
    for (size_t i = 0; i < inputs_.size(); ++i)
      addresses[i] = inputs_[i].defined() ? impl(inputs_[i]).data() : nullptr;
    for (size_t i = 0; i < results.size(); ++i) {
      const bool present = results[i].defined();
      result_types[i] = present ? &impl(results[i]).type : nullptr;
      addresses[max_inputs + i] = present ? impl(results[i]).data() : nullptr;
      has_work |= present && result_types[i]->numel > 0;
    }
    if (!has_work) return;

    const Call call{op_, attrs_, {input_types_, inputs_.size()}, {result_types, results.size()}};
    if (device != Device::cpu) return backend_of(device).run(call, {addresses, addresses + max_inputs});
    Kernel kernel;
    op_.choose(call, kernel);
    const auto scratch_bytes = static_cast<size_t>(kernel.scratch_bytes);
    void* scratch = scratch_bytes > 0 ? allocate_block(scratch_bytes) : nullptr;
    Fault fault;
    const bool ok = kernel.run({addresses, addresses + max_inputs, scratch}, fault);
    if (scratch != nullptr) free_block(scratch, scratch_bytes);
    if (!ok) throw_fault(op_.name, fault);
  }

 private:
  const Op& op_;
  Inputs inputs_;
  const Attrs& attrs_;
  const Operand* input_types_[max_inputs];
  ResultTypes declared_;
};

TensorList run_kernel(const Op& op, Inputs inputs, const Attrs& attrs, const Survey& survey) {
  const KernelCall call(op, inputs, attrs);
  TensorList results = call.allocate_results(survey.device);
  call.run(results, survey.device);
  for (size_t i = 0; i < op.updates; ++i) {
    if (inputs[i].defined()) ++impl(inputs[i]).storage->version;
  }
  if (op.block != nullptr) impl(results[0]).is_number = survey.any_number && survey.all_numbers;
  return results;
}

TensorList run_view(const Op& op, const Tensor& input, const Attrs& attrs) {
  const TensorImpl& base = impl(input);
  if (base.watched && recording()) context.recorder->reads_length(input);
  int64_t offset = 0;
  const Operand type = op.view(base.type, attrs, offset);
  TensorList results;
  results.push_back(TensorImpl::make(type, base.storage,
                                     base.offset + (type.numel > 0 ? offset * size_of(type.dtype) : 0)));
  impl(results[0]).is_view = true;
  if (recording())
    context.recorder->record_composite(op, attrs, {input}, results, context.recorder->position());
  return results;
}

/// Whether an op that has both takes its kernel and not its decomposition. A recording leaves it to the
/// target.
bool prefers_kernel(const Op& op, Inputs inputs, Device device) {
  if (context.decomposes || (op.backward == nullptr && needs_history(inputs))) return false;
  return device == Device::cpu || recording() || backend_of(device).has_kernel(op);
}

TensorList decomposed(const Op& op, Inputs inputs, const Attrs& attrs) {
  const size_t first = recording() ? context.recorder->position() : 0;
  TensorList results = op.decompose(inputs, attrs);
  if (recording()) context.recorder->record_composite(op, attrs, inputs, results, first);
  return results;
}

TensorList run_composed(const Op& op, Inputs inputs, const Attrs& attrs) {
  if (op.backward == nullptr) return decomposed(op, inputs, attrs);
  const ScopedValue no_history(context.grad_enabled, false);
  const ScopedValue composing(context.composing, true);
  TensorList results = decomposed(op, inputs, attrs);
  for (Tensor& result : results) {
    if (!result.defined()) continue;
    // The handle is about to get a history, so it must be nobody else's.
    if (!impl(result).unique() || impl(result).requires_grad) result = alias_of(result);
    bool shares_input = false;
    for (size_t i = 0; i < inputs.size() && !shares_input; ++i) {
      shares_input = inputs[i].defined() && impl(inputs[i]).storage == impl(result).storage;
    }
    impl(result).is_view = shares_input;
  }
  return results;
}

/// Runs the op on f32, contiguous or moved copies of the inputs that it cannot take as they are.
TensorList apply_adapted(const Op& op, Inputs inputs, const Attrs& attrs, Device device) {
  TensorList adapted(inputs.size());
  const TensorImpl* first_floating = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const TensorImpl& input = impl(inputs[i]);
    if (first_floating == nullptr && is_floating(input.type.dtype)) first_floating = &input;
    const Tensor source = i < op.updates ? inputs[i].detach() : inputs[i].to(device);
    adapted[i] = needs_f32(op, input)        ? source.to(DType::f32)
                 : needs_copy(op, inputs, i) ? source.clone()
                                             : source;
  }
  TensorList results = apply_all(op, adapted, attrs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    if (i < op.updates) {
      if (impl(results[i]).storage != impl(inputs[i]).storage) inputs[i].detach().copy_(results[i]);
      results[i] = inputs[i];
    } else if (first_floating != nullptr && needs_f32(op, *first_floating) &&
               results[i].dtype() == DType::f32 &&
               (op.auxiliary_results >> std::min<size_t>(i, 31) & 1) == 0) {
      results[i] = results[i].to(first_floating->type.dtype);
    }
  }
  return results;
}

/// Whether the kernel can write straight into `target`.
bool can_write_directly(const Op& op, const TensorImpl& target, Inputs inputs) {
  if (!op.strided && !target.type.contiguous) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined() && overlaps(target, impl(inputs[i])) && !is_same_view(target, impl(inputs[i])))
      return false;
  }
  return true;
}

void keep_own_copy(Saved& saved) {
  if (!saved.values.defined() || impl(saved.values).storage->version != saved.version) return;
  saved.values = saved.values.clone();
  saved.version = impl(saved.values).storage->version;
}

}  // namespace

TensorList apply_all(const Op& op, Inputs inputs, const Attrs& attrs) {
  const Survey survey(op, inputs);
  if (survey.needs_adapting) return apply_adapted(op, inputs, attrs, survey.device);
  const bool by_kernel =
      op.choose != nullptr && (op.decompose == nullptr || prefers_kernel(op, inputs, survey.device));
  TensorList results = by_kernel            ? run_kernel(op, inputs, attrs, survey)
                       : op.view != nullptr ? run_view(op, inputs[0], attrs)
                                            : run_composed(op, inputs, attrs);
  if (survey.needs_history) {
    record_node(op, attrs, inputs, results);
  } else if (survey.history_lost && context.grad_enabled && op.backward != nullptr) {
    for (const Tensor& result : results) {
      if (result.defined()) impl(result).history_lost = is_floating(result.dtype());
    }
  }
  if (context.observer != nullptr) context.observer->ran(op, inputs, results);
  return results;
}

Tensor apply_op(const Op& op, Inputs inputs, const Attrs& attrs) {
  TensorList results = apply_all(op, inputs, attrs);
  return results.empty() ? Tensor() : std::move(results[0]);
}

void apply_into(const Op& op, const Tensor& target, Inputs inputs, const Attrs& attrs) {
  const bool inherits = context.grad_enabled && op.backward != nullptr;
  const ScopedValue no_history(context.grad_enabled, false);
  const ScopedValue on_its_device(context.device, target.device());
  const Survey survey(op, inputs);
  const TensorImpl& destination = impl(target);
  if (target.is_sparse()) fail(op.name, "cannot write into a sparse tensor; call to_dense() first");
  require_values(op.name, *destination.storage);
  require_writable_memory(op.name, destination);
  if (survey.device != target.device()) {
    fail(op.name, "the target is on {} and input 0 on {}; move one with to()", target.device(),
         survey.device);
  }
  if (survey.history_lost && inherits) impl(target).history_lost = is_floating(destination.type.dtype);
  if (op.choose != nullptr && !survey.needs_adapting && can_write_directly(op, destination, inputs)) {
    const KernelCall call(op, inputs, attrs);
    if (call.declared()[0].shape == destination.type.shape &&
        call.declared()[0].dtype == destination.type.dtype) {
      if (recording()) context.recorder->uses(target);
      call.run({target}, survey.device);
      ++destination.storage->version;
      if (context.observer != nullptr) context.observer->ran(op, inputs, {target});
      return;
    }
  }
  const Tensor result = apply_op(op, inputs, attrs);
  require_fit(op.name, target, result);
  target.copy_(result);
}

void require_fit(const char* who, const Tensor& target, const Tensor& result) {
  const DType from = result.dtype();
  const DType to = target.dtype();
  const bool loses_kind = (is_floating(from) && !is_floating(to)) || (to == DType::boolean && from != to);
  if (result.shape() != target.shape() || loses_kind) {
    fail(who, "the result is {} {}, which cannot be written into {} {}", from, result.shape(), to,
         target.shape());
  }
}

bool needs_history(Inputs inputs) {
  for (size_t i = 0; i < inputs.size() && context.grad_enabled; ++i) {
    if (inputs[i].defined() && inputs[i].requires_grad()) return true;
  }
  return false;
}

bool check_writable(const char* who, const Tensor& target, Inputs sources) {
  require_defined(who, target);
  const TensorImpl& self = impl(target);
  require_writable_memory(who, self);
  if (!context.grad_enabled || !is_floating(self.type.dtype)) return false;
  require_current_history(who, self);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].defined()) require_current_history(who, impl(sources[i]));
  }
  if (!target.requires_grad() && !needs_history(sources)) return false;
  if (self.requires_grad && !self.node) {
    fail(who, "cannot write into a leaf of shape {} that needs a gradient; use NoGrad or detach()",
         self.type.shape);
  }
  // A view whose base is gone has the memory to itself.
  if (self.is_view && !self.storage->unique()) {
    fail(who, "cannot write through a view of shape {} that needs a gradient; use cat(), where() or spread()",
         self.type.shape);
  }
  if (self.node && self.node->op.result_may_change)
    keep_own_copy(self.node->results[self.result_index].saved);
  return true;
}

}  // namespace spool::detail
