// Watches what a step does to host state while it is recorded, and takes all of it back.
#include "compiler/internal/recording.hpp"

#include <algorithm>
#include <set>

#include <spool/ops/math.hpp>

#include "autograd/internal/tape.hpp"
#include "compiler/internal/checks.hpp"
#include "compiler/internal/guards.hpp"
#include "compiler/record/graph_builder.hpp"
#include "core/internal/context.hpp"
#include "core/internal/node.hpp"

namespace spool::detail {
namespace {

using Storages = std::set<const Storage*>;

[[noreturn]] void refuse_outside_history(const char* walker, const Tensor& tensor) {
  fail("compile", "{} reaches a tensor of shape {} whose history lies outside the step; detach() it", walker,
       impl(tensor).type.shape);
}

bool is_same_view(const TensorImpl* a, const TensorImpl* b) {
  return a == b || (a != nullptr && b != nullptr && a->storage == b->storage && a->offset == b->offset &&
                    a->type == b->type && a->requires_grad == b->requires_grad);
}

/// A subject while the step is recorded.
struct Tracked {
  Tensor handle;  ///< What the step sees: the closure's tensor, or an argument's stand-in.
  Tensor original_grad;
  Ref<Node> original_node;
  uint32_t original_result_index = 0;
  uint64_t original_history_version = 0;
  bool original_requires_grad = false;
  bool original_grad_dropped = false;
  bool original_history_lost = false;
  Tensor found_grad;  ///< What the step saw when it first read the gradient.
  bool grad_accessed = false;
  bool grad_found = false;  ///< The step read it before any write.
  bool grad_written = false;
  bool grad_cleared = false;
  bool grad_spent = false;  ///< Cleared by the step, and then handed to an optimizer.
};

class StepRecorder final : public GraphBuilder {
 public:
  StepRecorder(Recording& recording, const CompileOptions& options, const Storages& pinned)
      : GraphBuilder(recording.graph), recording_(recording), options_(options), pinned_(pinned) {
    first_sequence = Node::next_sequence();
    recording.grad_enabled = context.grad_enabled;
    recording.graph.may_skip = options.skip_nonfinite;
  }

  ~StepRecorder() override { restore_host_state(); }

  void run(const StepFunction& function, std::span<const Tensor> arguments, const Recording* earlier) {
    const ScopedValue<Recorder*> installed(context.recorder, this);
    // Asked first, since the function is about to replace them. One that is gone might have been read.
    const bool had_leftovers = earlier != nullptr && !earlier->leftovers.empty() &&
                               std::ranges::none_of(earlier->leftovers, [](const Leftover& leftover) {
                                 return leftover.storage->unique();
                               });
    try {
      add_results(call(function, arguments));
    } catch (...) {
      list_variables();
      throw;
    }
    list_variables();
    for (const Tensor& state : std::exchange(carried_, {})) {
      if (options_.skip_nonfinite) check_state(state);
    }
    for (size_t subject = 0; subject < tracked_.size(); ++subject) finish_subject(subject);
    for (FlagUse& use : recording_.flags) {
      if (use.left) use.left = *use.flag;
    }
    restore_host_state();

    // Now only the program holds what the step made. Whether the next call will read it shows in that call.
    const std::vector<Ref<Storage>> held = held_placeholders();
    recording_.leaves_unread =
        !held.empty() && !recording_.reassigns && earlier != nullptr &&
        (earlier->leaves_unread || (had_leftovers && replaces_unread(earlier->leftovers, held)));
    for (const Ref<Storage>& storage : held) {
      if (!recording_.leaves_unread) recording_.leftovers.push_back(add_leftover(storage));
    }
    finish();
    list_storages();
  }

  void record(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results) override {
    GraphBuilder::record(op, attrs, inputs, results);
    if (!options_.skip_nonfinite || op.descends) return;
    if (op.hides_nonfinite) check_finite(inputs[0]);
    bool is_computed = false;
    for (size_t i = 0; i < inputs.size(); ++i)
      is_computed |= inputs[i].defined() && !impl(inputs[i]).storage->constant;
    for (size_t i = 0; i < results.size() && is_computed; ++i) {
      if (results[i].defined() && is_state(results[i])) check_state(results[i]);
    }
  }
  void uses(const Tensor& tensor) override { accesses_requires_grad(tensor, false); }

  void accesses_requires_grad(const Tensor& tensor, bool writes) override {
    const std::optional<size_t> index = subject_of(tensor);
    if (!index) return;
    Subject& subject = recording_.subjects[*index];
    if (writes) subject.leaves_requires_grad = true;
    if (!subject.leaves_requires_grad) subject.required_grad = tracked_[*index].original_requires_grad;
  }

  void accesses_flag(const std::shared_ptr<bool>& flag, bool writes) override {
    auto use = std::ranges::find(recording_.flags, flag, &FlagUse::flag);
    if (use == recording_.flags.end()) use = recording_.flags.insert(use, {.flag = flag, .original = *flag});
    if (writes) use->left = true;
    if (!use->left) use->required = *flag;
  }

  void accesses_grad(const Tensor& leaf, bool writes) override {
    const std::optional<size_t> index = subject_of(leaf);
    if (!index) return;
    const ScopedValue unseen(variables, nullptr);
    if (!tracked_[*index].grad_accessed) Variable::ignore(impl(leaf).grad);
    if (!tracked_[*index].grad_accessed && !writes) {
      impl(leaf).grad = tracked_[*index].found_grad = add_input(tracked_[*index].original_grad, index);
      tracked_[*index].grad_found = true;
    }
    Tracked& tracked = tracked_[*index];
    tracked.grad_accessed = true;
    tracked.grad_cleared |= tracked.grad_written && !impl(leaf).grad.defined();
    tracked.grad_written |= writes;
    tracked.grad_spent &= !writes;
  }

  void differentiates(Inputs targets, Inputs leaves) override {
    std::set<size_t> from_outside;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (const std::optional<size_t> index = subject_of(targets[i])) from_outside.insert(*index);
    }
    for (const size_t index : from_outside) recording_.subjects[index].has_identity = true;
    for (size_t i = 0; i < leaves.size() && !from_outside.empty(); ++i) {
      // The history of an argument is cut off here, and might lead to a target.
      const std::optional<size_t> index = subject_of(leaves[i]);
      if (index && !recording_.subjects[*index].was_leaf && from_outside != std::set{*index})
        refuse_outside_history("grad()", leaves[i]);
    }
  }

  void made_gradient(const Tensor& gradient) override {
    if (options_.skip_nonfinite) check_finite(gradient);
  }

  void hands_grad_to_optimizer(const Tensor& parameter) override {
    if (options_.skip_nonfinite) check_finite(impl(parameter).grad);
    if (const std::optional<size_t> index = subject_of(parameter))
      tracked_[*index].grad_spent = tracked_[*index].grad_cleared;
  }

 private:
  std::vector<Tensor> call(const StepFunction& function, std::span<const Tensor> arguments) {
    recording_.argument_count = arguments.size();
    std::vector<Tensor> stand_ins;
    stand_ins.reserve(arguments.size());
    for (const Tensor& argument : arguments) {
      const Tensor& stand_in = stand_ins.emplace_back(add_input(argument, std::nullopt));
      Variable::ignore(stand_in);
      if (stand_in.is_same(argument)) continue;
      impl(stand_in).requires_grad = impl(argument).requires_grad;
      impl(stand_in).history_lost = impl(argument).history_lost;
      const size_t subject =
          track(stand_in, {.argument = stand_ins.size() - 1, .was_leaf = argument.is_leaf()});
      tracked_[subject].original_grad = impl(argument).grad;
    }
    // Handles report only while this count is above 0.
    ++active_recordings;
    const auto leave = [](std::atomic<int32_t>* count) { --*count; };
    const std::unique_ptr<std::atomic<int32_t>, decltype(leave)> counted(&active_recordings, leave);
    const ScopedValue seen(variables, &log_);
    return function(stand_ins);
  }

  void check_state(const Tensor& state) const {
    if (is_floating(state.dtype())) check_finite(has_infinities ? tanh(state.detach()) : state);
  }

  void list_variables() {
    for (const auto& [variable, before, read] : log_.take_entries()) {
      const Tensor after = variable->handle() != nullptr ? *variable->handle() : Tensor();
      recording_.reassigns |= read && !is_same_view(&impl(before), variable->value());
      const bool is_leftover = after.defined() && impl(after).storage->kind == Storage::Kind::recorded;
      if (is_leftover && read) carried_.push_back(after);
      if (is_leftover && before.defined()) note_overwriting(after);
      // No guard holds a leftover, which would then seem to be in use for ever.
      recording_.variables.push_back(
          {variable, before, is_leftover ? Tensor() : after, variable->relocations(), !is_leftover});
    }
  }

  void note_overwriting(const Tensor& tensor) {
    const auto add = [&](const Tensor& each) {
      if (each.defined()) overwriting_.insert(impl(each).storage.get());
    };
    add(tensor);
    for (const Ref<Node>& node : nodes_behind(tensor)) {
      for (const Edge& edge : node->edges) add(edge.saved.values), add(edge.leaf);
      for (const auto& result : node->results) add(result.saved.values);
    }
  }

  /// Whether the step read none of what it left last time, and put all that it now leaves in its place. A
  /// variable that it found empty may be a state that was reset, and be read next time.
  bool replaces_unread(const std::vector<Leftover>& earlier, const std::vector<Ref<Storage>>& held) const {
    const auto is_read = [&](const Leftover& leftover) { return has_buffer(*leftover.storage); };
    const auto is_released = [](const Leftover& leftover) { return leftover.storage->unique(); };
    const auto overwrites = [&](const Ref<Storage>& storage) { return overwriting_.contains(storage.get()); };
    return std::ranges::none_of(earlier, is_read) &&
           (std::ranges::all_of(held, overwrites) || std::ranges::all_of(earlier, is_released));
  }

  void add_results(const std::vector<Tensor>& results) {
    for (const Tensor& result : results) {
      if (result.defined()) uses(result);
      recording_.results.push_back(add_output(result));
      if (result.defined()) recording_.results.back().history_lost |= has_live_history(result);
    }
  }

  void restore_host_state() {
    for (const FlagUse& use : recording_.flags) {
      if (use.left) *use.flag = use.original;
    }
    // Only what changed is written, since other threads may be reading the rest.
    const auto restore = [](auto& field, const auto& original) {
      if (field != original) field = original;
    };
    for (const Tracked& tracked : tracked_) {
      TensorImpl& tensor = impl(tracked.handle);
      if (tracked.grad_accessed) tensor.grad = tracked.original_grad;
      restore(tensor.requires_grad, tracked.original_requires_grad);
      restore(tensor.grad_dropped, tracked.original_grad_dropped);
      restore(tensor.history_lost, tracked.original_history_lost);
      restore(tensor.node, tracked.original_node);
      restore(tensor.result_index, tracked.original_result_index);
      restore(tensor.history_version, tracked.original_history_version);
    }
    tracked_.clear();
    places_.clear();
  }

  Tensor add_input(const Tensor& given, std::optional<size_t> grad_of) {
    StepInput& input =
        recording_.inputs.emplace_back(StepInput{{given, recording_.graph.inputs.size()}, grad_of});
    if (!given.defined()) return {};
    if (!pinned_.contains(impl(given).storage.get())) return GraphBuilder::add_input(given);
    return input.pinned = given;
  }

  size_t track(const Tensor& handle, Subject subject) {
    const TensorImpl& tensor = impl(handle);
    places_.emplace(&tensor, tracked_.size());
    tracked_.push_back({handle, tensor.grad, tensor.node, tensor.result_index, tensor.history_version,
                        tensor.requires_grad, tensor.grad_dropped, tensor.history_lost});
    recording_.subjects.push_back(std::move(subject));
    return tracked_.size() - 1;
  }

  /// Nothing for a handle that the step itself made.
  std::optional<size_t> subject_of(const Tensor& tensor) {
    const TensorImpl& self = impl(tensor);
    depend_on(tensor);
    if (const auto known = places_.find(&self); known != places_.end()) return known->second;
    if (self.recording == serial) return std::nullopt;
    const ScopedValue unseen(variables, nullptr);
    return track(tensor, {.tensor = tensor, .storage = self.storage, .was_leaf = !self.node});
  }

  void finish_subject(size_t index) {
    const Tracked tracked = tracked_[index];
    const TensorImpl& tensor = impl(tracked.handle);
    Subject& subject = recording_.subjects[index];
    // History that a write gave it ends with the step.
    if (subject.leaves_requires_grad) subject.leaves_requires_grad = tensor.requires_grad && !tensor.node;
    subject.has_identity |= tracked.grad_accessed;
    if (subject.argument) recording_.inputs[*subject.argument].has_identity = subject.has_identity;
    if (!tracked.grad_accessed) return;
    if (!tensor.grad.defined() || (tracked.grad_spent && !options_.keep_grads)) {
      subject.clears_grad = tracked.grad_written;
      subject.drops_grad = tensor.grad.defined();
      return;
    }
    if (!subject.was_leaf) refuse_outside_history("backward()", tracked.handle);
    if (options_.skip_nonfinite) check_finite(tensor.grad);
    if (tensor.grad.is_same(tracked.found_grad)) return;
    const bool in_closure = impl(tensor.grad).storage->kind != Storage::Kind::recorded;
    recording_.gradients_left.push_back({index, add_output(tensor.grad),
                                         in_closure ? alias_of(tensor.grad) : Tensor(),
                                         tracked.grad_found && !tracked.grad_cleared});
  }

  void list_storages() {
    const Frame& graph = recording_.graph;
    for (StepInput& input : recording_.inputs) {
      for (size_t i = 0; i < input.form.value_count() && !input.pinned.defined(); ++i) {
        input.written |= is_written(graph.inputs[input.form.first_value + i].buffer);
      }
    }
    std::map<Storage*, bool> written;
    for (BufferId buffer = 0; buffer < graph.buffers.size(); ++buffer) {
      Storage* storage = graph.buffers[buffer].storage.get();
      if (storage == nullptr) continue;
      written[storage] |= is_written(buffer);
      if (is_written(buffer)) recording_.written_storages.push_back(storage);
    }
    for (const Subject& subject : recording_.subjects) {
      if (subject.storage) written.try_emplace(subject.storage.get(), false);
    }
    for (const auto& [storage, is_written] : written) {
      recording_.storages.push_back({storage, is_written});
      recording_.borrows |= storage->kind == Storage::Kind::borrowed;
    }
    recording_.hides_overlap = std::ranges::any_of(recording_.storages, [&](const StorageUse& use) {
      return use.storage->kind == Storage::Kind::borrowed &&
             overlaps_closure(recording_, *use.storage, use.written);
    });
  }

  Recording& recording_;
  const CompileOptions& options_;
  const Storages& pinned_;
  VariableLog log_;
  std::vector<Tensor> carried_;   ///< What the step assigned to variables that it had read.
  Storages overwriting_;          ///< Of what it assigned over other tensors, with their histories.
  std::vector<Tracked> tracked_;  ///< Beside Recording::subjects.
  std::unordered_map<const TensorImpl*, size_t> places_;
};

}  // namespace

void take_back_assignments(const Recording& recording) {
  for (const VariableUse& use : recording.variables) {
    Tensor* handle = use.variable->handle();
    if (handle != nullptr && use.before.defined() && !handle->is_same(use.before)) *handle = use.before;
  }
}

Recording record_step(const StepFunction& function, std::span<const Tensor> arguments,
                      const CompileOptions& options, const Recording* earlier) {
  Storages pinned;
  while (true) {
    Recording recording;
    try {
      StepRecorder(recording, options, pinned).run(function, arguments, earlier);
    } catch (...) {
      take_back_assignments(recording);
      throw;
    }
    // Only the recording tells which inputs must not share their memory. Those that do are recorded as they
    // are.
    const size_t pinned_before = pinned.size();
    for (size_t i = 0; i < recording.inputs.size(); ++i) {
      if (shares_unsafely(recording, i, arguments))
        pinned.insert(impl(input_tensor(recording, i, arguments)).storage.get());
    }
    if (pinned.size() == pinned_before) return recording;
    take_back_assignments(recording);
  }
}

}  // namespace spool::detail
