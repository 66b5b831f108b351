#include "targets/c/state/keys.hpp"

#include <algorithm>

#include "autograd/internal/tape.hpp"
#include "compiler/internal/value_graph.hpp"
#include "core/internal/tensor_impl.hpp"
#include "ops/internal/updates.hpp"

namespace spool::detail::c {
namespace {

std::string_view bytes_of(const Storage& storage) {
  return {reinterpret_cast<const char*>(storage.data), static_cast<size_t>(storage.bytes)};
}

/// Hashes each value of a step by the ops and tensors that lead to it, whatever the size of the batch.
class StepDigest {
 public:
  explicit StepDigest(const ValueGraph& graph) : graph_(graph), contents_(graph.buffers.size()) {
    // Only what the user called: how an op is composed may change with the library.
    for (size_t end = graph.operations.size(); end > 0;
         end -= 1 + graph.operations[end - 1].parts.value_or(0)) {
      const Operation& operation = graph.operations[end - 1];
      if (operation.op->view == nullptr) calls_.push_back(&operation);
    }
    std::for_each(calls_.rbegin(), calls_.rend(), [&](const Operation* call) { run(*call); });
    find_keys();
    for (const Value& output : graph.outputs) outputs = hashed(std::to_string(read(output)), outputs);
  }

  struct Key {
    const Storage* storage;
    uint64_t key;
    bool leads_to_loss;
  };
  std::vector<Key>
      keys;  ///< Of what a loss depends on, and of whatever else the step writes, but for updates.
  std::vector<Instruction> updates;
  uint64_t outputs = 0;

 private:
  struct Content {
    bool known = false;
    uint64_t first = 0, now = 0;
    uint64_t losses_before = 0;  ///< As they were at its first use.
  };

  Content& content_of(BufferId id) {
    Content& content = contents_[id];
    if (std::exchange(content.known, true)) return content;
    const Buffer& buffer = graph_.buffers[id];
    content.first = hashed(buffer.storage ? bytes_of(*buffer.storage) : "");
    // Equal tensors, such as biases of 0, are told apart by the order of their first use.
    if (buffer.storage ? !buffer.storage->constant : buffer.kind == Buffer::Kind::argument)
      content.first = hashed(std::to_string(seen_[content.first]++), content.first);
    content.now = content.first;
    content.losses_before = losses_;
    return content;
  }

  uint64_t read(const Value& value) {
    if (!value.present()) return 0;
    const Operand& type = value.type;
    return hashed(
        fmt::format("{} {} {} {}", type.dtype, value.offset, type.rank() > 0 ? type.shape.erased(0) : Shape{},
                    type.contiguous ? Shape{} : type.strides),
        content_of(value.buffer).now);
  }

  void run(const Operation& call) {
    if (is_dense_update(*call.op)) return updates.push_back(graph_.instruction_of(call));
    uint64_t hash = hashed(call.op->name + call.attrs.text());
    for (const ValueId id : call.inputs) hash = hashed(std::to_string(read(graph_.values[id])), hash);
    if (call.op == &backward_mark_op) losses_ = hashed(std::to_string(hash), losses_);
    for (const ValueId id : call.results) {
      const Value& result = graph_.values[id];
      hash = hashed(std::to_string(read(result)), hash);
      if (result.present()) content_of(result.buffer).now = hash;
    }
  }

  void find_keys() {
    std::vector<bool> leads_to_loss(contents_.size());
    const auto leads = [&](ValueId id) { return id != 0 && leads_to_loss[graph_.values[id].buffer]; };
    for (const Operation* call : calls_) {
      if (is_dense_update(*call->op)) continue;
      if (call->op != &backward_mark_op && std::ranges::none_of(call->results, leads)) continue;
      for (const ValueId id : call->inputs) {
        if (id != 0) leads_to_loss[graph_.values[id].buffer] = true;
      }
    }
    for (BufferId id = 0; id < contents_.size(); ++id) {
      const Storage* storage = graph_.buffers[id].storage.get();
      const auto& [known, first, now, losses_before] = contents_[id];
      if (storage == nullptr || (!leads_to_loss[id] && now == first)) continue;
      const bool is_of_forward_pass = losses_before != losses_;
      keys.push_back(
          {storage, is_of_forward_pass ? hashed(std::to_string(first), losses_) : now, leads_to_loss[id]});
    }
  }

  const ValueGraph& graph_;
  std::vector<const Operation*> calls_;  ///< The last first.
  std::vector<Content> contents_;
  std::map<uint64_t, int> seen_;
  uint64_t losses_ = 0;
};

using Identities = std::map<const Storage*, Identity>;

/// Gives `follower` the keys of `owner`, each changed by the role.
void derive_keys(Identities& all, const Storage* follower, const Storage* owner, const std::string& role) {
  if (follower == nullptr || all.contains(follower) || !all.contains(owner)) return;
  Identity& derived = all[follower];
  for (const uint64_t key : all[owner].keys) derived.keys.push_back(hashed(role, key));
}

void add_optimizer(Identities& all, const ValueGraph& graph, const Instruction& update) {
  const auto storage_of = [&](const Value& value) { return graph.buffers[value.buffer].storage.get(); };
  const Storage* parameter = storage_of(update.results[0]);
  if (parameter == nullptr) return;
  // Its gradient may come from outside.
  if (!all.contains(parameter)) all[parameter].keys = {hashed(bytes_of(*parameter))};
  all[parameter].is_learned = true;
  for (size_t i = 1; i < update.results.size(); ++i)
    derive_keys(all, storage_of(update.results[i]), parameter, fmt::format("{} {}", update.op->name, i));
  // Firmware that brings another rate means it.
  if (const Storage* rate = storage_of(update.inputs[update.op->updates + 1]))
    derive_keys(all, rate, parameter, update.op->name + std::string(bytes_of(*rate)));
}

Identities identify(const std::vector<Function>& functions, const std::vector<StepDigest>& digests) {
  std::map<uint64_t, std::set<const Storage*>> owners;
  bool has_loss = false;
  for (const StepDigest& digest : digests) {
    for (const StepDigest::Key& found : digest.keys) {
      owners[found.key].insert(found.storage);
      has_loss |= found.leads_to_loss;
    }
  }
  Identities all;
  for (const bool leading : {true, false}) {
    for (size_t step = 0; step < digests.size(); ++step) {
      for (const auto& [storage, key, leads_to_loss] : digests[step].keys) {
        if (leads_to_loss != leading) continue;
        // Two steps may do the same to equal tensors.
        all[storage].keys.push_back(owners[key].size() > 1 ? hashed(functions[step].name, key) : key);
        all[storage].is_learned |= leads_to_loss || !has_loss;
      }
    }
  }
  for (size_t step = 0; step < digests.size(); ++step) {
    for (const Instruction& update : digests[step].updates)
      add_optimizer(all, *functions[step].recorded, update);
  }
  for (const auto& [gradient, owner] : functions[0].gradient_owners)
    derive_keys(all, gradient, owner, "gradient");
  return all;
}

}  // namespace

ImageKeys::ImageKeys(const std::vector<Function>& functions, const Tensors& tensors,
                     const std::map<std::string, Tensor>& named) {
  std::vector<StepDigest> digests;
  digests.reserve(functions.size());
  for (const Function& function : functions) digests.emplace_back(*function.recorded);
  Identities all = identify(functions, digests);
  // Such as running statistics, which no loss depends on while they are gathered.
  for (const StepDigest& digest : digests) {
    for (const StepDigest::Key& found : digest.keys) {
      all[found.storage].is_learned |= std::ranges::any_of(
          named, [&](const auto& entry) { return impl(entry.second).storage.get() == found.storage; });
    }
  }

  std::set<uint64_t> taken;
  for (const Array& array : tensors.variables()) {
    Identity identity = array.is_rate ? Identity{{0}} : all[array.storage];
    for (const Storage* rate : tensors.rates()) {
      if (array.is_rate && !all[rate].keys.empty())
        identity.keys[0] = hashed(std::to_string(all[rate].keys[0]), identity.keys[0]);
    }
    if (identity.keys.empty()) identity.keys = {hashed(array.name)};
    for (uint64_t& key : identity.keys) {
      key = hashed(fmt::format("{} {} {}", array.dtype, array.begin, array.count()), key);
      while (!taken.insert(key).second) ++key;
    }
    if (identity.is_learned && model == 0) model = identity.keys[0];
    identities.push_back(std::move(identity));
  }
  if (model == 0) model = digests[0].outputs;
}

}  // namespace spool::detail::c
