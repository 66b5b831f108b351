#include "autograd/src/host_call.hpp"

#include <spool/ops/create.hpp>

#include <optional>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "core/internal/random_state.hpp"

namespace spool::detail {
namespace {

/// Each call has an Op of its own, so that reports and other targets' refusals can name it.
struct HostCall {
  std::string who;
  std::string op_name;
  Op op;
  HostFunction function;
  std::vector<std::optional<Operand>> input_types;
  std::vector<Operand> result_types;
};

/// A plan orders draws by the random state among their operands, so it could not place one made in here.
std::vector<Tensor> call_without_draws(const std::string& who, const HostFunction& function,
                                       const std::vector<Tensor>& inputs) {
  const ScopedValue no_history(context.grad_enabled, false);
  int64_t& draws = random_state_data()[1];
  const int64_t draws_before = draws;
  const ScopedValue put_back(draws, draws_before);
  std::vector<Tensor> results = function(inputs);
  if (draws != draws_before) {
    fail(who,
         "reads values and draws random numbers, which a compiled step cannot replay; draw them outside "
         "the op, and pass them as an input");
  }
  return results;
}

Tensor over_memory(void* memory, const Operand& type) {
  return TensorImpl::make(type, Storage::borrow(memory, type.span_bytes(), false));
}

void replay_host_call(const HostCall& call, const Buffers& buffers) {
  std::vector<Tensor> inputs(call.input_types.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto& type = call.input_types[i]) inputs[i] = over_memory(buffers.inputs[i], *type);
  }
  const std::vector<Tensor> results = call_without_draws(call.who, call.function, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    const Operand& type = call.result_types[i];
    const Tensor target = over_memory(buffers.results[i], type);
    if (!results[i].defined()) {
      target.zero_();
    } else if (results[i].shape() == type.shape && results[i].dtype() == type.dtype) {
      target.copy_(results[i].detach().to_dense());
    } else {
      fail(call.who, "gave {} {}, but {} {} was recorded; in a compiled step they cannot depend on values",
           results[i].dtype(), results[i].shape(), type.dtype, type.shape);
    }
  }
}

/// The fault's text lasts until the next one on this thread.
Fault fault_saying(const HostCall& call, std::string_view message) {
  thread_local std::string rule;
  // Throwing the fault puts the name in front again, and formats the rest.
  if (message.starts_with(call.who + ": ")) message.remove_prefix(call.who.size() + 2);
  rule.clear();
  for (const char letter : message) rule.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  return {.who = call.who.c_str(), .rule = rule.c_str()};
}

const HostCall& host_call_of(const Call& call) {
  return *static_cast<const HostCall*>(call.attrs.owner.get());
}

void check_host_call(const Call& call, ResultTypes& results) {
  for (const Operand& type : host_call_of(call).result_types) results.add(type.shape, type.dtype);
}

void choose_host_call(const Call& call, Kernel& kernel) {
  kernel.set([host_call = &host_call_of(call)](const Buffers& buffers) -> Fault {
    try {
      replay_host_call(*host_call, buffers);
      return {};
    } catch (const std::exception& error) {
      return fault_saying(*host_call, error.what());
    } catch (...) {
      return fault_saying(*host_call, "threw something that is no std::exception");
    }
  });
}

}  // namespace

std::vector<Operand> probe_results(const std::string& who, const HostFunction& function,
                                   const std::vector<Tensor>& inputs) {
  // Before the recording is paused: it must learn that the plan depends on these lengths.
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back(input.defined() ? input.shape() : Shape());
  const ScopedValue<Recorder*> paused(context.recorder, nullptr);
  // Ones can be divided by, and 0 is the index that is most often in range.
  std::vector<Tensor> made_up(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined())
      made_up[i] = full(shapes[i], is_floating(inputs[i].dtype()) ? 1 : 0, inputs[i].dtype());
  }
  std::vector<Operand> types;
  try {
    for (const Tensor& result : call_without_draws(who, function, made_up))
      types.emplace_back(result.shape(), result.dtype());
  } catch (const std::exception& error) {
    fail(who, "was called on made-up values to learn its result's shape, which result_like would spare: {}",
         error.what());
  }
  return types;
}

std::vector<Tensor> record_host_call(const std::string& who, HostFunction function,
                                     const std::vector<Tensor>& inputs, std::vector<Operand> result_types) {
  const auto call = std::make_shared<HostCall>(
      HostCall{who, who + " (host call)", {}, std::move(function), {}, std::move(result_types)});
  call->op = {.name = call->op_name.c_str(),
              .check = check_host_call,
              .choose = choose_host_call,
              .keeps_half = true,
              .can_fail = true,
              .has_effects = true,
              .reads_closure = true};
  for (const Tensor& input : inputs) {
    auto& type = call->input_types.emplace_back();
    if (input.defined()) type.emplace(input.shape(), input.dtype());
  }
  Attrs attrs;
  attrs.owner = call;
  const TensorList results = apply_all(call->op, inputs, attrs);
  return {results.begin(), results.end()};
}

}  // namespace spool::detail
