// What all optimizers share: their state, and the step.
#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>
#include <spool/optim/optimizers.hpp>

#include <unordered_set>

#include "core/internal/apply.hpp"
#include "core/internal/compiler.hpp"
#include "core/internal/context.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/variable.hpp"
#include "nn/internal/state.hpp"
#include "nn/modules/option_checks.hpp"
#include "nn/optim/parameter_group.hpp"

namespace spool::optim {

using namespace detail;

namespace {

using Operands = std::vector<Tensor>;

/// Half parameters keep f32 state: squared gradients and eps would vanish in f16.
DType state_dtype(DType parameter) { return is_half(parameter) ? DType::f32 : parameter; }

void check_parameter(const char* who, const Tensor& parameter, size_t i) {
  if (!parameter.defined()) fail(who, "parameter {} is undefined", i);
  if (parameter.is_sparse()) fail(who, "parameter {} is sparse; call to_dense(), and mask its gradient", i);
  if (!is_floating(parameter.dtype())) fail(who, "parameter {} is {}, not floating", i, parameter.dtype());
  if (!parameter.is_leaf()) {
    fail(who, "parameter {} is the result of an op, so it gets no gradient; use detach().requires_grad_()",
         i);
  }
}

int clock_size(const ParameterGroup& group) {
  return group.rule ? 1 : traits_of(group.attrs.rule).clock_size;
}

bool is_in_use(const ParameterGroup& group, size_t array) {
  return uses_state_array(group.attrs, static_cast<int>(array));
}

Operands make_operands(const ParameterGroup& group, const Tensor& parameter) {
  Operands operands{parameter};
  for (size_t array = 0; array < group.state_names.size(); ++array)
    operands.push_back(full({}, group.initial_state, state_dtype(parameter.dtype()), parameter.device()));
  if (clock_size(group) > 0) {
    const double start[] = {0, 1, 1};
    operands.push_back(borrow(start, {clock_size(group)}).clone().to(parameter.device()));
  }
  operands.emplace_back();
  operands.push_back(group.rate);
  return operands;
}

/// Converts the state if the parameter has been through Module::to(). With `is_trained`, gives the arrays
/// their size. The handles stay, so that no compiled step notices.
SPOOL_NEVER_INLINE void follow_parameter(const ParameterGroup& group, const Operands& operands,
                                         bool is_trained) {
  const ScopedValue pause(context.recorder, nullptr);
  const Tensor& parameter = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    if (!operands[i].defined()) continue;
    const bool is_array = i <= group.state_names.size();
    convert_in_place(operands[i], is_array ? state_dtype(parameter.dtype()) : DType::f64, parameter.device());
    if (is_array && is_trained && is_in_use(group, i - 1) && operands[i].shape() != parameter.shape())
      replace_in_place(operands[i], expand(operands[i], parameter.shape()).clone());
  }
}

bool is_ready_for_step(const ParameterGroup& group, const Operands& operands, Device device) {
  if (impl(group.rate).storage->device != device) return false;
  if (group.state_names.empty()) return true;
  const TensorImpl& parameter = impl(operands[0]);
  const TensorImpl& state = impl(operands[1]);
  return state.type.rank() == parameter.type.rank() &&
         state.type.dtype == state_dtype(parameter.type.dtype) && state.storage->device == device;
}

void check_step(const char* who, const Tensor& parameter, const Tensor& gradient, Device group_device) {
  const TensorImpl& weights = impl(parameter);
  const TensorImpl& change = impl(gradient);
  if (change.type.shape != weights.type.shape || change.type.dtype != weights.type.dtype) {
    fail(who, "a parameter is {} {}, but its gradient is {} {}", weights.type.dtype, weights.type.shape,
         change.type.dtype, change.type.shape);
  }
  if (weights.storage->device != group_device || change.storage->device != group_device) {
    fail(who, "a group's parameters and gradients must be on one device, got {}, {} and {}", group_device,
         weights.storage->device, change.storage->device);
  }
  check_writable(who, parameter, {gradient});
}

void update_slices(const ParameterGroup& group, const Operands& operands, const Tensor& gradient) {
  const SparseParts& parts = impl(gradient).parts;
  const Op& op = *traits_of(group.attrs.rule).sliced;
  TensorList inputs(operands.begin(), operands.end());
  inputs[op.updates] = parts.values;
  inputs.push_back(parts.indices);
  inputs.push_back(parts.extent);
  UpdateAttrs attrs = group.attrs;
  attrs.dim = parts.dim;
  apply_op(op, inputs, attrs);
}

/// The last part is SGD's op, by which exported C knows the rate.
SPOOL_NEVER_INLINE void update_by_rule(const ParameterGroup& group, const Operands& operands,
                                       const Tensor& gradient) {
  const Tensor& parameter = operands[0];
  const DType dtype = state_dtype(parameter.dtype());
  const Tensor& clock = operands[group.state_names.size() + 1];
  Update update{parameter.detach().to(dtype),
                (gradient.is_sparse() ? gradient.to_dense() : gradient).to(dtype), select(clock, 0, 0) + 1,
                group.rate};
  for (size_t array = 0; array < group.state_names.size(); ++array)
    update.arrays[group.state_names[array]] = operands[array + 1];
  const Tensor direction = group.rule(update);
  if (!direction.defined() || direction.is_sparse() || direction.shape() != parameter.shape())
    fail("Custom", "the rule must give a dense direction of the parameter's shape, {}", parameter.shape());
  add_(clock, 1);
  apply_op(sgd_op, {parameter, direction.to(parameter.dtype()), group.rate}, UpdateAttrs{});
}

void update(const ParameterGroup& group, Operands& operands, Tensor gradient) {
  if (group.rule) return update_by_rule(group, operands, gradient);
  const Layout layout = impl(gradient).layout;
  if (layout == Layout::sliced && group.keeps_sparse) return update_slices(group, operands, gradient);
  if (layout != Layout::strided) gradient = gradient.to_dense();
  const ScopedValue filled(operands[operands.size() - 2], std::move(gradient));
  apply_dense_update(operands, group.attrs);
}

}  // namespace

Optimizer::Optimizer(const char* name) : name_(name) {}
Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::add_group(const std::vector<Tensor>& parameters, double lr, ParameterGroup group) {
  if (recording()) fail(name_, "cannot be made or extended inside a compiled step; do that before compile()");
  if (parameters.empty()) fail(name_, "got no parameters");
  require_non_negative(name_, "lr", lr);
  std::unordered_set<const TensorImpl*> seen;
  for (const ParameterGroup& earlier : groups_) {
    for (const Operands& operands : earlier.operands) seen.insert(&impl(operands[0]));
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    check_parameter(name_, parameters[i], i);
    if (!seen.insert(&impl(parameters[i])).second) fail(name_, "parameter {} was given before", i);
  }
  group.rate = full({}, lr, DType::f64, parameters[0].device());
  for (const Tensor& parameter : parameters) group.operands.push_back(make_operands(group, parameter));
  revision_ = new_revision();
  groups_.push_back(std::move(group));
}

const std::vector<ParameterGroup>& Optimizer::groups() const {
  if (groups_.empty()) fail(name_, "this optimizer was moved from");
  if (recording()) depend_on(revision_);
  return groups_;
}

void Optimizer::zero_grad() {
  for (const ParameterGroup& group : groups()) {
    for (const Operands& operands : group.operands) operands[0].set_grad({});
  }
}

void Optimizer::step() {
  const NoGrad no_grad;
  size_t count = 0;
  for (const ParameterGroup& group : groups()) count += group.operands.size();
  TensorList gradients;
  gradients.reserve(count);
  for (const ParameterGroup& group : groups_) {
    const Device device = impl(group.operands[0][0]).storage->device;
    for (const Operands& operands : group.operands) {
      const Tensor& gradient = gradients.emplace_back(grad_for_update(operands[0]));
      if (!gradient.defined()) continue;
      check_step(name_, operands[0], gradient, device);
      if (!is_ready_for_step(group, operands, device)) follow_parameter(group, operands, true);
    }
  }
  auto next = gradients.begin();
  for (ParameterGroup& group : groups_) {
    group.schedule_start.reset();
    for (Operands& operands : group.operands) {
      Tensor& gradient = *next++;
      if (gradient.defined()) update(group, operands, std::move(gradient));
    }
  }
}

bool Optimizer::needs_closure() const { return groups()[0].search != nullptr; }

Tensor Optimizer::step(const std::function<Tensor()>& closure) {
  if (!closure) fail(name_, "got no closure");
  const auto with_gradients = [&] {
    const ScopedValue enabled(context.grad_enabled, true);
    return closure();
  };
  if (needs_closure()) return groups_[0].search(groups_[0], with_gradients);
  Tensor loss = with_gradients();
  step();
  return loss;
}

const Tensor& Update::state(const std::string& name) const {
  const auto found = arrays.find(name);
  if (found == arrays.end()) fail("Custom", "there is no state \"{}\"; name it in the options", name);
  return found->second;
}

const Tensor& Optimizer::rate(int64_t group) const {
  if (group < 0 || group >= group_count())
    fail(name_, "group {} is out of range for {} groups", group, group_count());
  return groups_[static_cast<size_t>(group)].rate;
}

void Optimizer::set_lr(double lr) {
  for (int64_t group = 0; group < group_count(); ++group) set_lr(group, lr);
}

void Optimizer::set_lr(int64_t group, double lr) {
  require_non_negative(name_, "lr", lr);
  rate(group).fill_(lr);
  groups_[static_cast<size_t>(group)].schedule_start.reset();
}

void Optimizer::set_lr(const Tensor& lr) {
  if (lr.numel() != 1) fail(name_, "lr must have one element, got shape {}", lr.shape());
  const NoGrad no_grad;
  for (const ParameterGroup& group : groups()) {
    group.rate.copy_(reshape(lr, {}).to(group.rate.device()));
    group.schedule_start.reset();
  }
}

double Optimizer::lr(int64_t group) const { return rate(group).to(Device::cpu).item<double>(); }

int64_t Optimizer::group_count() const { return static_cast<int64_t>(groups().size()); }

std::vector<Tensor> Optimizer::parameters() const {
  std::vector<Tensor> all;
  for (const ParameterGroup& group : groups()) {
    for (const Operands& operands : group.operands) all.push_back(operands[0]);
  }
  return all;
}

StateDict Optimizer::state_dict() const {
  StateDict state;
  size_t group_index = 0;
  size_t parameter_index = 0;
  for (const ParameterGroup& group : groups()) {
    for (const Operands& operands : group.operands) {
      follow_parameter(group, operands, operands[0].requires_grad());
      const std::string prefix = fmt::format("state.{}.", parameter_index++);
      const size_t arrays = group.state_names.size();
      for (size_t array = 0; array < arrays; ++array) {
        if (is_in_use(group, array)) state[prefix + group.state_names[array]] = operands[array + 1].detach();
      }
      if (group.search != nullptr) continue;
      if (clock_size(group) > 0) state[prefix + "step"] = select(operands[arrays + 1], 0, 0);
      if (clock_size(group) > 1)
        state[prefix + "beta_powers"] = slice(operands[arrays + 1], 0, 1, clock_size(group));
    }
    for (const auto& [name, values] : group.search_state) state["state.0." + name] = values.detach();
    state[fmt::format("param_groups.{}.lr", group_index++)] = group.rate.detach();
  }
  return state;
}

void Optimizer::load_state_dict(const StateDict& state) {
  StateDict saved = state;
  match_saved_state(*this, saved, "");
  load_state(fmt::format("{}::load_state_dict", name_), state_dict(), saved);
}

}  // namespace spool::optim

void spool::detail::match_saved_state(const optim::Optimizer& optimizer, StateDict& saved,
                                      const std::string& prefix) {
  size_t index = 0;
  for (const ParameterGroup& group : optimizer.groups()) {
    for (const std::vector<Tensor>& operands : group.operands) {
      const Shape shape = operands[0].shape();
      bool is_trained = operands[0].requires_grad();
      std::vector<Tensor*> untouched;
      for (const std::string& name : group.state_names) {
        const auto found = saved.find(fmt::format("{}state.{}.{}", prefix, index, name));
        if (found == saved.end()) continue;
        Tensor& values = found->second;
        if (!values.defined() || values.is_sparse() || (values.dim() > 0 && values.shape() != shape))
          continue;
        if (all(eq(values, group.initial_state)).to(Device::cpu).item<bool>()) {
          untouched.push_back(&values);
        } else {
          is_trained = true;
        }
      }
      optim::follow_parameter(group, operands, is_trained);
      for (Tensor* values : untouched)
        *values = expand(full({}, group.initial_state, operands[1].dtype()), operands[1].shape());
      ++index;
    }
  }
}
