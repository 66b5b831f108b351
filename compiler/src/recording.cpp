// Watches what a step does to host state while it is recorded, and takes all of it back.
#include "compiler/src/recording.hpp"

#include <algorithm>
#include <atomic>
#include <set>

#include "compiler/src/finite_check.hpp"
#include "compiler/src/graph_builder.hpp"
#include "compiler/src/guards.hpp"
#include "core/src/context.hpp"
#include "core/src/node.hpp"
#include "ops/src/quantize.hpp"

namespace spool::detail {
namespace {

using Storages = std::set<const Storage*>;

uint32_t new_serial() {
  static std::atomic<uint32_t> count = 0;
  return count++ % ~uint32_t{0} + 1;
}

[[noreturn]] void refuse_outside_history(const char* walker, const Tensor& tensor) {
  fail("compile", "{} reaches a tensor of shape {} whose history lies outside the step; detach() it", walker,
       impl(tensor).type.shape);
}

/// A subject while the step is recorded.
struct Tracked {
  Tensor handle;  ///< What the step sees: the closure's tensor, or an argument's stand-in.
  Tensor original_grad;
  Ref<Node> original_node;
  uint32_t original_result_index = 0;
  uint64_t original_history_version = 0;
  bool original_requires_grad = false;
  Tensor found_grad;  ///< What the step saw when it first read the gradient.
  bool grad_accessed = false;
  bool grad_written = false;
  bool grad_cleared = false;
  bool grad_spent = false;  ///< Cleared by the step, and then handed to an optimizer.
};

class StepRecorder final : public Recorder {
 public:
  StepRecorder(Recording& recording, const CompileOptions& options, const Storages& pinned)
      : recording_(recording),
        options_(options),
        pinned_(pinned),
        builder_(recording.graph, serial = new_serial()) {
    first_sequence = Node::next_sequence();
    recording.grad_enabled = context.grad_enabled;
    recording.graph.may_skip = options.skip_nonfinite;
  }
  StepRecorder(const StepRecorder&) = delete;
  StepRecorder& operator=(const StepRecorder&) = delete;

  ~StepRecorder() override {
    for (size_t i = 0; i < original_flags_.size(); ++i) {
      if (recording_.flags[i].left) *recording_.flags[i].flag = original_flags_[i];
    }
    // Only what changed is written, since other threads may be reading the rest.
    for (const Tracked& tracked : tracked_) {
      TensorImpl& tensor = impl(tracked.handle);
      if (tracked.grad_accessed) tensor.grad = tracked.original_grad;
      if (tensor.requires_grad != tracked.original_requires_grad)
        tensor.requires_grad = tracked.original_requires_grad;
      if (tensor.node == tracked.original_node) continue;
      tensor.node = tracked.original_node;
      tensor.result_index = tracked.original_result_index;
      tensor.history_version = tracked.original_history_version;
    }
  }

  void run(const StepFunction& function, std::span<const Tensor> arguments) {
    const ScopedValue<Recorder*> installed(context.recorder, this);
    recording_.argument_count = arguments.size();
    std::vector<Tensor> stand_ins;
    for (const Tensor& argument : arguments) {
      const Tensor& stand_in = stand_ins.emplace_back(add_input(argument, std::nullopt));
      if (stand_in.is_same(argument)) continue;
      impl(stand_in).requires_grad = impl(argument).requires_grad;
      const size_t subject =
          track(stand_in, {.argument = stand_ins.size() - 1, .was_leaf = argument.is_leaf()});
      tracked_[subject].original_grad = impl(argument).grad;
    }
    for (const Tensor& result : function(stand_ins)) {
      if (result.defined()) uses(result);
      recording_.results.push_back(builder_.add_output(result));
    }
    for (size_t subject = 0; subject < tracked_.size(); ++subject) finish_subject(subject);
    for (FlagUse& use : recording_.flags) {
      if (use.left) use.left = *use.flag;
    }
    builder_.finish();
    list_storages();
  }

  void record(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results) override {
    builder_.add(op, attrs, inputs, results);
    // Codes cannot hold a NaN, so one in front of an int8 layer would never reach a gradient.
    if (options_.skip_nonfinite && (&op == &quantize_op || &op == &quantize_by_op)) check_finite(inputs[0]);
  }
  Ref<Storage> placeholder(int64_t bytes, Device device) override {
    return builder_.placeholder(bytes, device);
  }
  void reads_length(const Tensor& tensor) override { builder_.fix_length(tensor); }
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
    if (use == recording_.flags.end()) {
      original_flags_.push_back(*flag);
      use = recording_.flags.insert(use, {.flag = flag});
    }
    if (writes) use->left = true;
    if (!use->left) use->required = *flag;
  }

  void accesses_grad(const Tensor& leaf, bool writes) override {
    const std::optional<size_t> index = subject_of(leaf);
    if (!index) return;
    if (!tracked_[*index].grad_accessed && !writes) {
      impl(leaf).grad = tracked_[*index].found_grad = add_input(tracked_[*index].original_grad, index);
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
  Tensor add_input(const Tensor& given, std::optional<size_t> grad_of) {
    StepInput& input =
        recording_.inputs.emplace_back(StepInput{{given, recording_.graph.inputs.size()}, grad_of});
    if (!given.defined()) return {};
    if (!pinned_.contains(impl(given).storage.get())) return builder_.add_input(given);
    return input.pinned = given;
  }

  size_t track(const Tensor& handle, Subject subject) {
    const TensorImpl& tensor = impl(handle);
    places_.emplace(&tensor, tracked_.size());
    tracked_.push_back({handle, tensor.grad, tensor.node, tensor.result_index, tensor.history_version,
                        tensor.requires_grad});
    recording_.subjects.push_back(std::move(subject));
    return tracked_.size() - 1;
  }

  /// Nothing for a handle that the step itself made.
  std::optional<size_t> subject_of(const Tensor& tensor) {
    const TensorImpl& self = impl(tensor);
    if (const auto known = places_.find(&self); known != places_.end()) return known->second;
    if (self.recording == serial) return std::nullopt;
    return track(
        tensor,
        {.tensor = tensor, .watch = ClosureWatch(tensor), .storage = self.storage, .was_leaf = !self.node});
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
      return;
    }
    if (!subject.was_leaf) refuse_outside_history("backward()", tracked.handle);
    if (options_.skip_nonfinite) check_finite(tensor.grad);
    if (tensor.grad.is_same(tracked.found_grad)) return;
    const bool in_closure = impl(tensor.grad).storage->kind != Storage::Kind::recorded;
    recording_.gradients_left.push_back(
        {index, builder_.add_output(tensor.grad), in_closure ? alias_of(tensor.grad) : Tensor()});
  }

  void list_storages() {
    const Graph& graph = recording_.graph;
    for (StepInput& input : recording_.inputs) {
      for (size_t i = 0; i < input.form.value_count() && !input.pinned.defined(); ++i) {
        input.written |= builder_.is_written(graph.inputs[input.form.first_value + i].buffer);
      }
    }
    std::map<Storage*, bool> written;
    for (BufferId buffer = 0; buffer < graph.buffers.size(); ++buffer) {
      Storage* storage = graph.buffers[buffer].storage.get();
      if (storage == nullptr) continue;
      written[storage] |= builder_.is_written(buffer);
      if (builder_.is_written(buffer)) recording_.written_storages.push_back(storage);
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
  GraphBuilder builder_;
  std::vector<Tracked> tracked_;  ///< Beside Recording::subjects.
  std::unordered_map<const TensorImpl*, size_t> places_;
  std::vector<bool> original_flags_;
};

}  // namespace

Recording record_step(const StepFunction& function, std::span<const Tensor> arguments,
                      const CompileOptions& options) {
  Storages pinned;
  while (true) {
    Recording recording;
    StepRecorder(recording, options, pinned).run(function, arguments);
    if (const Subject* replaced = abandoned_subject(recording)) {
      fail("compile",
           "the step assigned to a variable of its closure that held a tensor of shape {}, which a replay "
           "cannot do; write into the tensor with copy_()",
           replaced->tensor.shape());
    }
    // Only the recording tells which inputs must not share their memory. Those that do are recorded as they
    // are.
    const size_t pinned_before = pinned.size();
    for (size_t i = 0; i < recording.inputs.size(); ++i) {
      if (shares_unsafely(recording, i, arguments))
        pinned.insert(impl(input_tensor(recording, i, arguments)).storage.get());
    }
    if (pinned.size() == pinned_before) return recording;
  }
}

}  // namespace spool::detail
