// A user's op is a composed one, so a recording sees the ops that its functions call. A function that turns
// out to read values is recorded as a host call instead.
#include <spool/autograd/custom_op.hpp>

#include <optional>

#include "autograd/internal/tape.hpp"
#include "autograd/src/host_call.hpp"
#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"

namespace spool::detail {

struct CustomOpDefinition {
  std::string name;
  CustomOp::Forward forward;
  CustomOp::Backward backward;
  CustomOpOptions options;
  Op op;
  /// Stands behind gradients that a loop over values gave, to refuse a derivative of them.
  Op dead_end;
};

namespace {

using Definition = std::shared_ptr<const CustomOpDefinition>;
using Tensors = std::vector<Tensor>;

Definition definition_in(const Attrs& attrs) {
  return std::static_pointer_cast<const CustomOpDefinition>(attrs.owner);
}

Tensor contiguous_if_defined(const Tensor& tensor) { return tensor.defined() ? tensor.contiguous() : tensor; }

/// Calls a user's function, and refuses it if an op in it wrote into an argument.
template <class Function>
auto keeping_arguments(const std::string& who, const char* role, const Tensors& arguments,
                       const Function& function) {
  const auto versions = [&] {
    uint64_t total = 0;
    for (const Tensor& argument : arguments)
      total += argument.defined() ? impl(argument).storage->version : 0;
    return total;
  };
  const uint64_t before = versions();
  auto result = function();
  if (versions() != before)
    fail(who, "{} wrote into one of its arguments; write into a clone() instead", role);
  return result;
}

Tensors checked_forward(const CustomOpDefinition& op, const Tensors& inputs) {
  Tensor result = keeping_arguments(op.name, "forward", inputs, [&] { return op.forward(inputs); });
  if (!result.defined()) fail(op.name, "forward gave an undefined tensor");
  if (result.is_sparse()) fail(op.name, "forward gave a sparse tensor; call to_dense() on it");
  return {std::move(result)};
}

/// `arguments` are the inputs, the result and its gradient. Gives the gradients of the inputs at `wanted`,
/// each in its input's shape and dtype.
Tensors checked_backward(const CustomOpDefinition& op, const std::vector<size_t>& wanted,
                         const Tensors& arguments) {
  const Tensors inputs(arguments.begin(), arguments.end() - 2);
  const Tensor& result = arguments[inputs.size()];
  const Tensors given = keeping_arguments(op.name, "backward", arguments,
                                          [&] { return op.backward(inputs, result, arguments.back()); });
  if (given.size() != inputs.size()) {
    fail(op.name, "backward gave {} gradients for {} inputs; give Tensor() for an input without one",
         given.size(), inputs.size());
  }
  Tensors gradients;
  for (const size_t i : wanted) {
    Tensor& gradient = gradients.emplace_back(given[i]);
    if (!gradient.defined()) continue;
    // The result's shape is that of an input which was broadcast. Any other is a mistake, even if it would
    // sum.
    const Shape shape = inputs[i].shape();
    if (gradient.shape() != shape && gradient.shape() != result.shape()) {
      fail(op.name, "backward gave a gradient of shape {} for input {}, of shape {}", gradient.shape(), i,
           shape);
    }
    gradient = fit_to_input(op.op, gradient, shape, inputs[i].dtype());
  }
  return gradients;
}

/// Nothing if a recording refused the function a value. What it recorded until then is dead code.
template <class Function>
std::optional<Tensors> call_or_trace(const Function& function) {
  try {
    return function();
  } catch (const Error&) {
    if (!recording() || !context.values_were_read) throw;
    return std::nullopt;
  }
}

void require_host_call_room(const CustomOpDefinition& op, size_t input_count) {
  if (input_count > max_results) {
    fail(op.name, "reads values, so it may have at most {} inputs in a compiled step, got {}", max_results,
         input_count);
  }
}

TensorList compose_custom(Inputs given, const Attrs& attrs) {
  const Definition op = definition_in(attrs);
  Tensors inputs;
  for (size_t i = 0; i < given.size(); ++i) inputs.push_back(contiguous_if_defined(given[i]));
  // Also hides the reads from an enclosing backward function: this op brings its own derivative.
  const ScopedValue watching(context.values_were_read, false);
  if (auto traced = call_or_trace([&] { return checked_forward(*op, inputs); }))
    return {std::move((*traced)[0])};

  require_host_call_room(*op, inputs.size());
  const HostFunction function = [op](const Tensors& values) { return checked_forward(*op, values); };
  std::vector<Operand> types;
  if (op->options.result_like) {
    const Tensor like = op->options.result_like(inputs);
    if (!like.defined()) fail(op->name, "result_like gave an undefined tensor");
    types.emplace_back(like.shape(), like.dtype());
  } else {
    types = probe_results(op->name, function, inputs);
  }
  return {record_host_call(op->name, function, inputs, types)[0]};
}

void custom_backward(Backward& b) {
  const Definition op = definition_in(b.attrs());
  Tensors arguments;
  std::vector<size_t> wanted;
  for (size_t i = 0; i < b.input_count(); ++i) {
    arguments.push_back(contiguous_if_defined(b.input(i)));
    if (b.wants(i)) wanted.push_back(i);
  }
  arguments.push_back(b.result().contiguous());
  arguments.push_back(b.grad().contiguous());

  const ScopedValue watching(context.values_were_read, false);
  std::optional<Tensors> gradients = call_or_trace([&] { return checked_backward(*op, wanted, arguments); });
  if (!gradients) {
    require_host_call_room(*op, b.input_count());
    std::vector<Operand> types;
    types.reserve(wanted.size());
    for (const size_t i : wanted) types.emplace_back(b.shape(i), b.dtype(i));
    gradients = record_host_call(
        op->name, [op, wanted](const Tensors& values) { return checked_backward(*op, wanted, values); },
        arguments, types);
  }
  for (size_t k = 0; k < wanted.size(); ++k) {
    Tensor gradient = std::move((*gradients)[k]);
    // The history does not show what was done with the values, and would pass for a derivative of zero.
    if (gradient.defined() && context.values_were_read && context.grad_enabled) {
      Tensors sources{gradient.to_dense()};
      sources.insert(sources.end(), arguments.begin(), arguments.end());
      gradient = apply_op(op->dead_end, sources, b.attrs());
    }
    b.set(wanted[k], std::move(gradient));
  }
}

TensorList compose_dead_end(Inputs inputs, const Attrs& /*attrs*/) { return {inputs[0]}; }

void refuse_second_derivative(Backward& b) {
  fail(definition_in(b.attrs())->name,
       "backward reads values, so there is no second derivative; write it with ops, or as another CustomOp");
}

}  // namespace
}  // namespace spool::detail

namespace spool {

CustomOp::CustomOp(const std::string& name, Forward forward, Backward backward, CustomOpOptions options) {
  using namespace detail;
  if (name.empty()) fail("CustomOp", "needs a name");
  if (!forward || !backward) fail(name, "needs both a forward and a backward function");
  const auto definition = std::make_shared<CustomOpDefinition>(
      CustomOpDefinition{name, std::move(forward), std::move(backward), std::move(options), {}, {}});
  definition->op = {.name = definition->name.c_str(),
                    .decompose = compose_custom,
                    .backward = custom_backward,
                    .saves_inputs = all_bits,
                    .saves_results = bits(0)};
  definition->dead_end = {.name = definition->name.c_str(),
                          .decompose = compose_dead_end,
                          .backward = refuse_second_derivative,
                          .keeps_half = true};
  definition_ = definition;
}

Tensor CustomOp::operator()(const std::vector<Tensor>& inputs) const {
  if (!definition_) detail::fail("CustomOp", "was moved from");
  if (inputs.empty()) detail::fail(definition_->name, "needs at least one input");
  detail::Attrs attrs;
  attrs.owner = definition_;
  return detail::apply_op(definition_->op, inputs, attrs);
}

}  // namespace spool
