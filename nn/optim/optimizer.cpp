// What all optimizers share: their state, and the step.
#include <spool/core/settings.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>
#include <spool/optim/optimizers.hpp>

#include <unordered_set>

#include "core/internal/apply.hpp"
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

Operands make_operands(const ParameterGroup& group, const Tensor& parameter) {
  const UpdateTraits& traits = traits_of(group.attrs.rule);
  Operands operands{parameter};
  for (int array = 0; array < traits.state_arrays; ++array) {
    operands.push_back(full(uses_state_array(group.attrs, array) ? parameter.shape() : Shape{},
                            group.initial_state, state_dtype(parameter.dtype()), parameter.device()));
  }
  if (traits.clock_size > 0) {
    const double start[] = {0, 1, 1};
    operands.push_back(borrow(start, {traits.clock_size}).clone().to(parameter.device()));
  }
  operands.emplace_back();
  operands.push_back(group.rate);
  return operands;
}

/// Converts the state if the parameter has been through Module::to() since the last step.
void follow_parameter(const ParameterGroup& group, const Operands& operands) {
  const TensorImpl& parameter = impl(operands[0]);
  const DType dtype = state_dtype(parameter.type.dtype);
  const Device device = parameter.storage->device;
  const auto arrays = static_cast<size_t>(traits_of(group.attrs.rule).state_arrays);
  if (impl(group.rate).storage->device == device &&
      (arrays == 0 ||
       (impl(operands[1]).type.dtype == dtype && impl(operands[1]).storage->device == device))) {
    return;
  }
  const ScopedValue pause(context.recorder, nullptr);
  for (size_t i = 1; i < operands.size(); ++i) {
    if (operands[i].defined()) convert_in_place(operands[i], i <= arrays ? dtype : DType::f64, device);
  }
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

void update(const ParameterGroup& group, Operands& operands, Tensor gradient) {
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
      if (gradient.defined()) check_step(name_, operands[0], gradient, device);
    }
  }
  auto next = gradients.begin();
  for (ParameterGroup& group : groups_) {
    group.schedule_start.reset();
    for (Operands& operands : group.operands) {
      Tensor& gradient = *next++;
      if (!gradient.defined()) continue;
      follow_parameter(group, operands);
      update(group, operands, std::move(gradient));
    }
  }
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
    const UpdateTraits& traits = traits_of(group.attrs.rule);
    for (const Operands& operands : group.operands) {
      follow_parameter(group, operands);
      const std::string prefix = fmt::format("state.{}.", parameter_index++);
      size_t next = 1;
      for (int array = 0; array < traits.state_arrays; ++array, ++next) {
        if (uses_state_array(group.attrs, array))
          state[prefix + group.state_names[next - 1]] = operands[next].detach();
      }
      if (traits.clock_size > 0) state[prefix + "step"] = select(operands[next], 0, 0);
      if (traits.clock_size > 1)
        state[prefix + "beta_powers"] = slice(operands[next], 0, 1, traits.clock_size);
    }
    state[fmt::format("param_groups.{}.lr", group_index++)] = group.rate.detach();
  }
  return state;
}

void Optimizer::load_state_dict(const StateDict& state) {
  load_state(fmt::format("{}::load_state_dict", name_), state_dict(), state);
}

}  // namespace spool::optim
