#include "targets/c/lower.hpp"

#include <algorithm>
#include <map>

#include "compiler/internal/guards.hpp"
#include "compiler/internal/passes.hpp"
#include "compiler/internal/step.hpp"
#include "compiler/internal/uses.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/copy.hpp"
#include "targets/c/passes.hpp"
#include "targets/c/text.hpp"

namespace spool::detail::c {
namespace {

/// The gradients that outlast a call, by the tensor that they belong to.
using KeptGradients = std::map<const TensorImpl*, Ref<Storage>>;

Instruction copying(const Value& from, const Value& to) {
  return {&copy_op, copy_attrs(from.type.dtype, to.type.dtype), {from}, {to}};
}

/// The recording has the lengths of the first call, and the program those of the last.
void fix_lengths(Graph& graph, const Graph& last_run) {
  std::map<BufferId, Operand> types;
  for_each_value(last_run, [&](const Value& value) {
    if (last_run.buffers[value.buffer].flexible) types[value.buffer] = value.type;
  });
  const auto follow = [&](Value& value) {
    if (const auto found = types.find(value.buffer); found != types.end()) value.type = found->second;
  };
  for_each_value(graph, follow);
  std::ranges::for_each(graph.inputs, follow);
  for (const auto& [buffer, type] : types) graph.buffers[buffer].bytes = type.span_bytes();
  for (Buffer& buffer : graph.buffers) buffer.flexible = false;
}

/// The step was recorded for the argument's strides, so if those were not row-major it gets a copy that has
/// them.
Value row_major(Graph& graph, const Value& recorded, bool written) {
  if (recorded.type.contiguous) return recorded;
  const Operand type(recorded.type.shape, recorded.type.dtype);
  const Value given{graph.buffers.size(), 0, type};
  graph.buffers.push_back({Buffer::Kind::argument, type.span_bytes(), {}});
  graph.buffers[recorded.buffer].kind = Buffer::Kind::temporary;
  graph.code.insert(graph.code.begin(), copying(given, recorded));
  if (written) graph.code.push_back(copying(recorded, given));
  return given;
}

class Lowering {
 public:
  explicit Lowering(const NamedStep& step)
      : step_(step), plan_(Step::of(step.step).last_plan(who)), recording_(plan_.recording()) {
    check();
  }

  /// Adds the gradients from earlier calls on which this step's effect depends.
  void keep_needed(KeptGradients& kept) const {
    const Graph graph = with_gradients(kept);
    const Uses uses(graph);
    for (const StepInput& input : gradient_inputs()) {
      const Subject& subject = recording_.subjects[*input.grad_of];
      const auto is_read = [&](const Value& value) { return !uses.readers(value.buffer).empty(); };
      if (is_kept(subject, kept) || std::ranges::none_of(values_of(input), is_read)) continue;
      if (subject.argument)
        fail(who, "step {} uses the gradient that an argument had before the call", step_.name);
      require_plain(input.form);
      const Tensor& gradient = impl(subject.tensor).grad;
      const Tensor initial = empty(input.form.type.shape, input.form.type.dtype).fill_(0);
      if (gradient.defined()) initial.copy_(gradient.detach().to_dense());
      kept[&impl(subject.tensor)] = impl(initial).storage;
    }
  }

  /// A step that was recorded without some gradient holds for later calls only if it merely adds to that one.
  void check_missing_gradients(const KeptGradients& kept) const {
    const Graph bare = with_gradients({});
    const Uses uses(bare);
    const Uses recorded_uses(recorded_);
    for (const StepInput& input : gradient_inputs()) {
      const Subject& subject = recording_.subjects[*input.grad_of];
      if (input.form.defined || subject.argument) continue;
      const Form* left = gradient_left(*input.grad_of);
      const BufferId buffer =
          left != nullptr ? recording_.graph.outputs[left->first_value].buffer : no_buffer;
      const bool used = left != nullptr && (uses.is_output(buffer) || !uses.readers(buffer).empty());
      const bool adds = left != nullptr && recorded_uses.writers(buffer).size() == 1;
      if (used || (is_kept(subject, kept) && !adds)) {
        fail(who,
             "step {} was recorded while a tensor of shape {} had no gradient, but later calls will find "
             "one; call "
             "zero_grad() in the step, or prepare() it again while the gradient is there",
             step_.name, impl(subject.tensor).type.shape);
      }
    }
  }

  /// Freezing after the last call would be lost, unless the steps take turns and one was recorded for it.
  void check_late_freezing(std::span<const Lowering> all) const {
    for (const Subject& subject : recording_.subjects) {
      if (subject.argument || subject.required_grad != true || subject.leaves_requires_grad ||
          subject.tensor.requires_grad() ||
          std::ranges::count(recording_.written_storages, subject.storage.get()) == 0 ||
          std::ranges::any_of(all, [&](const Lowering& other) { return other.trains_around(subject); })) {
        continue;
      }
      fail(who,
           "a tensor of shape {} was frozen after the last call of step {}, which trains it; prepare() the "
           "step again",
           subject.tensor.shape(), step_.name);
    }
  }

  Function finish(const KeptGradients& kept) const {
    Function function{step_.name, with_gradients(kept), {}, {}, &recording_.graph};
    for (const auto& [owner, gradient] : kept)
      function.gradient_owners[gradient.get()] = owner->storage.get();
    Graph& graph = function.graph;
    const std::vector<Value> recorded_inputs = std::exchange(graph.inputs, {});
    for (size_t i = 0; i < recording_.argument_count; ++i) {
      const StepInput& input = recording_.inputs[i];
      if (!input.form.defined) continue;
      graph.inputs.push_back(row_major(graph, recorded_inputs[input.form.first_value], input.written));
      function.input_names.push_back(parameter_name("in", step_.inputs, i));
    }
    for (size_t i = 0; i < recording_.results.size(); ++i) {
      if (recording_.results[i].defined)
        function.output_names.push_back(parameter_name("out", step_.outputs, i));
    }
    return function;
  }

 private:
  void check() const {
    for (const Buffer& buffer : recording_.graph.buffers) {
      if (buffer.device != Device::cpu)
        fail(who, "step {} runs on {}; move the model to the cpu first", step_.name, buffer.device);
    }
    for (const StepInput& input : recording_.inputs) {
      if (input.pinned.defined()) {
        fail(who,
             "step {} was given memory that it also reaches in another way, and writes; prepare() it with a "
             "copy",
             step_.name);
      }
      if (!input.grad_of && input.form.layout != Layout::strided)
        fail(who, "step {} takes a sparse tensor, which exported C cannot", step_.name);
    }
    for (const Form& result : recording_.results) {
      if (result.layout != Layout::strided)
        fail(who, "step {} gives a sparse tensor, which exported C cannot", step_.name);
    }
    if (recording_.reassigns) {
      fail(who, "step {} assigns to its closure, which exported C cannot; write into the tensor with copy_()",
           step_.name);
    }
    const bool is_current = variables_hold(recording_);
    for (const Subject& subject : recording_.subjects) {
      if (!subject.argument && (!is_current || impl(subject.tensor).storage != subject.storage)) {
        fail(who, "a tensor of step {} was converted or replaced after the last call; prepare() it again",
             step_.name);
      }
    }
    check_names("inputs", step_.inputs, recording_.argument_count);
    check_names("outputs", step_.outputs, recording_.results.size());
  }

  bool trains_around(const Subject& frozen) const {
    return !recording_.written_storages.empty() &&
           std::ranges::any_of(recording_.subjects, [&](const Subject& own) {
             return own.storage == frozen.storage && own.required_grad == false;
           });
  }

  void check_names(const char* role, const std::vector<std::string>& names, size_t count) const {
    if (!names.empty() && names.size() != count)
      fail(who, "step {} has {} {}, but got {} names", step_.name, count, role, names.size());
  }

  static std::string parameter_name(const char* prefix, const std::vector<std::string>& names, size_t i) {
    return names.empty() ? fmt::format("{}_{}", prefix, i) : fmt::format("{}_{}", prefix, names[i]);
  }

  std::span<const StepInput> gradient_inputs() const {
    return std::span(recording_.inputs).subspan(recording_.argument_count);
  }

  static bool is_kept(const Subject& subject, const KeptGradients& kept) {
    return !subject.argument && kept.contains(&impl(subject.tensor));
  }

  std::span<const Value> values_of(const StepInput& input) const {
    return std::span(recording_.graph.inputs).subspan(input.form.first_value, input.form.value_count());
  }

  const Form* gradient_left(size_t subject) const {
    const auto left = std::ranges::find(recording_.gradients_left, subject, &GradientLeft::subject);
    return left == recording_.gradients_left.end() ? nullptr : &left->form;
  }

  void require_plain(const Form& gradient) const {
    if (gradient.layout != Layout::strided || !gradient.type.contiguous) {
      fail(who, "step {} shares a sparse or strided gradient of shape {} with other calls", step_.name,
           gradient.type.shape);
    }
  }

  /// Without whatever only leads to the other gradients, which no C code can see.
  Graph with_gradients(const KeptGradients& kept) const {
    Graph graph = recorded_;
    fix_lengths(graph, plan_.program().graph());
    std::vector<const StepInput*> found(recording_.subjects.size());
    for (const StepInput& input : gradient_inputs()) {
      found[*input.grad_of] = &input;
      for (const Value& value : values_of(input)) graph.buffers[value.buffer].kind = Buffer::Kind::temporary;
    }
    for (size_t i = 0; i < found.size(); ++i) {
      const Subject& subject = recording_.subjects[i];
      if (is_kept(subject, kept)) keep_gradient(graph, i, found[i], kept.at(&impl(subject.tensor)));
    }
    graph.outputs.resize(graph.outputs.size() - recording_.leftovers.size());
    if (!recording_.gradients_left.empty())
      graph.outputs.resize(recording_.gradients_left[0].form.first_value);
    Rewriter(graph, target()).run(remove_dead_code);
    return graph;
  }

  void keep_gradient(Graph& graph, size_t subject, const StepInput* found,
                     const Ref<Storage>& storage) const {
    const Operand& owner = impl(recording_.subjects[subject].tensor).type;
    Value state{graph.buffers.size(), 0, Operand(owner.shape, owner.dtype)};
    if (found != nullptr && found->form.defined) {
      require_plain(found->form);
      state.buffer = values_of(*found)[0].buffer;
    } else {
      graph.buffers.emplace_back();
    }
    graph.buffers[state.buffer] = {Buffer::Kind::lasting, storage->bytes, storage};
    if (const Form* left = gradient_left(subject)) {
      require_plain(*left);
      const Value fresh = graph.outputs[left->first_value];
      const bool adds = found != nullptr && !found->form.defined;
      graph.code.push_back(adds ? Instruction{&add_op, Parameters{}, {state, fresh}, {state}}
                                : copying(fresh, state));
    } else if (recording_.subjects[subject].clears_grad) {
      graph.code.push_back({&fill_op, fill_attrs(owner.shape, 0, owner.dtype), {}, {state}});
    }
  }

  const NamedStep& step_;
  const Plan& plan_;
  const Recording& recording_;
  const Graph recorded_ = lower_for(target(), recording_.graph);
};

}  // namespace

std::vector<Function> lower(const std::vector<NamedStep>& steps) {
  const std::vector<Lowering> lowerings(steps.begin(), steps.end());
  KeptGradients kept;
  // Keeping one gradient may bring code to life that needs another.
  for (size_t known = ~size_t{0}; std::exchange(known, kept.size()) != kept.size();) {
    for (const Lowering& lowering : lowerings) lowering.keep_needed(kept);
  }
  std::vector<Function> functions;
  for (const Lowering& lowering : lowerings) {
    lowering.check_missing_gradients(kept);
    lowering.check_late_freezing(lowerings);
    functions.push_back(lowering.finish(kept));
  }
  return functions;
}

}  // namespace spool::detail::c
