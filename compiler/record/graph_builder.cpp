#include "compiler/record/graph_builder.hpp"

#include <algorithm>
#include <atomic>

#include "core/internal/random_state.hpp"

namespace spool::detail {

Form::Form(const Tensor& tensor, size_t first) : first_value(first), defined(tensor.defined()) {
  if (!defined) return;
  const TensorImpl& self = impl(tensor);
  type = self.type;
  sparse_dim = self.parts.dim;
  layout = self.layout;
  device = self.storage->device;
  is_number = self.is_number;
  history_lost = self.history_lost;
}

GraphBuilder::GraphBuilder(ValueGraph& graph)
    : graph_(graph), written_(graph.buffers.size(), true), first_views_(graph.buffers.size()) {
  static std::atomic<uint32_t> count = 0;
  serial = count++ % ~uint32_t{0} + 1;
}

GraphBuilder::~GraphBuilder() {
  for (Storage* storage : placeholders_) {
    if (storage != nullptr) storage->listed = nullptr;
  }
  for (const auto& [storage, version, history_version] : versions_) {
    // Other threads may be reading a storage that this step only read.
    if (storage->version != version) storage->version = version;
    if (storage->history_version != history_version) storage->history_version = history_version;
  }
}

BufferId GraphBuilder::add_buffer(Buffer buffer) {
  graph_.buffers.push_back(std::move(buffer));
  written_.push_back(false);
  first_views_.push_back(0);
  return graph_.buffers.size() - 1;
}

Ref<Storage> GraphBuilder::placeholder(int64_t bytes, Device device) {
  return storage_for(add_buffer({.bytes = bytes, .device = device}));
}

Tensor GraphBuilder::tensor_for(const Value& value) {
  return value.present() ? TensorImpl::make(value.type, storage_for(value.buffer), value.offset) : Tensor();
}

Ref<Storage> GraphBuilder::storage_for(BufferId buffer) {
  auto storage = Ref<Storage>::adopt(new Storage);
  storage->bytes = graph_.buffers[buffer].bytes;
  storage->device = graph_.buffers[buffer].device;
  storage->kind = Storage::Kind::recorded;
  storage->recording = serial;
  storage->buffer = static_cast<uint32_t>(buffer);
  storage->listed = &placeholders_.emplace_back(storage.get());
  return storage;
}

BufferId GraphBuilder::buffer_of(const Ref<Storage>& storage) {
  if (storage->kind == Storage::Kind::recorded) {
    require_values("compile", *storage);
    return storage->buffer;
  }
  if (static_cast<void*>(storage->data) == random_state_data()) {
    if (random_state_ == no_buffer)
      random_state_ = add_buffer({.kind = Buffer::Kind::random_state, .bytes = storage->bytes});
    return random_state_;
  }
  const bool is_scalar = storage->constant && storage->bytes <= 8 && storage->device == Device::cpu;
  BufferId& buffer = is_scalar ? scalars_
                                     .try_emplace({reinterpret_cast<const char*>(storage->data),
                                                   static_cast<size_t>(storage->bytes)},
                                                  no_buffer)
                                     .first->second
                               : lasting_.try_emplace(storage.get(), no_buffer).first->second;
  if (buffer == no_buffer) {
    buffer = add_buffer({Buffer::Kind::lasting, storage->bytes, storage, storage->device});
    versions_.push_back({storage, storage->version, storage->history_version});
  }
  return buffer;
}

Value GraphBuilder::value_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const TensorImpl& self = impl(tensor);
  return {buffer_of(self.storage), self.offset, self.type};
}

CachedVector<ValueId> GraphBuilder::ids_of(Inputs tensors) {
  CachedVector<ValueId> ids(tensors.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!tensors[i].defined()) continue;
    const Value value = value_of(tensors[i]);
    const auto next = static_cast<ValueId>(graph_.values.size());
    ValueId& first = first_views_[value.buffer];
    if (first == 0) first = next;
    ids[i] = first;
    if (first != next && graph_.values[first] != value) {
      auto [view, end] = later_views_.equal_range({value.buffer, value.offset});
      while (view != end && graph_.values[view->second] != value) ++view;
      ids[i] =
          (view != end ? view : later_views_.emplace(std::pair(value.buffer, value.offset), next))->second;
    }
    if (ids[i] == next) graph_.values.push_back(value);
  }
  return ids;
}

void GraphBuilder::record(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results) {
  Operation operation{&op, attrs, ids_of(inputs), ids_of(results)};
  uint32_t fresh = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value& result = graph_.values[operation.results[i]];
    if (!result.present()) continue;
    // Any other handle to the storage would not learn that its length has become flexible.
    const bool alone = impl(results[i]).storage->unique() && graph_.covers_buffer(result);
    if (alone && !written_[result.buffer] && graph_.buffers[result.buffer].kind == Buffer::Kind::temporary)
      fresh |= bits(i);
    written_[result.buffer] = true;
  }
  const auto follows = [&](ValueId id) { return lengths_.follows(graph_.values[id].buffer); };
  if (std::ranges::any_of(operation.inputs, follows) || std::ranges::any_of(operation.results, follows))
    lengths_.note(graph_, graph_.instruction_of(operation), fresh);
  for (size_t i = 0; i < results.size(); ++i) {
    if (follows(operation.results[i])) impl(results[i]).watched = true;
  }
  graph_.operations.push_back(std::move(operation));
}

void GraphBuilder::record_composite(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results,
                                    size_t first) {
  // A user's op, or one on sparse tensors, means no more to anyone than its parts do.
  bool is_plain = attrs.owner == nullptr;
  for (const Inputs tensors : {inputs, results}) {
    for (size_t i = 0; i < tensors.size(); ++i) is_plain &= !tensors[i].defined() || !tensors[i].is_sparse();
  }
  const auto parts = static_cast<uint32_t>(position() - first);
  if (is_plain) graph_.operations.push_back({&op, attrs, ids_of(inputs), ids_of(results), parts});
}

Tensor GraphBuilder::add_dense_input(const Tensor& given) {
  const TensorImpl& self = impl(given);
  require_values("compile", *self.storage);
  Tensor stand_in = tensor_for(
      {add_buffer({Buffer::Kind::argument, self.type.span_bytes(), {}, given.device()}), 0, self.type});
  impl(stand_in).storage->read_only = self.storage->read_only;
  impl(stand_in).is_number = self.is_number;
  graph_.inputs.push_back(value_of(stand_in));
  return stand_in;
}

Tensor GraphBuilder::add_input(const Tensor& given) {
  const TensorImpl& self = impl(given);
  const auto watch = [](const Tensor& stand_in) {
    impl(stand_in).watched = true;
    return BufferId{impl(stand_in).storage->buffer};
  };
  if (self.layout == Layout::strided) {
    Tensor stand_in = add_dense_input(given);
    const bool is_list =
        self.type.rank() == 1 && self.type.numel > 1 && self.type.contiguous && !self.requires_grad;
    if (is_list) lengths_.add_input({watch(stand_in)}, true);
    return stand_in;
  }
  SparseParts parts{add_dense_input(self.parts.extent), add_dense_input(self.parts.indices),
                    add_dense_input(self.parts.values), self.parts.dim};
  lengths_.add_input({watch(parts.indices), watch(parts.values)}, false);
  return make_sparse(self.layout, self.type.shape, std::move(parts));
}

Form GraphBuilder::add_output(const Tensor& tensor) {
  Form form(tensor, graph_.outputs.size());
  for (size_t i = 0; i < form.value_count(); ++i) {
    const Tensor& part = part_of(tensor, i);
    Value value = value_of(part);
    if (!value.type.contiguous || graph_.buffers[value.buffer].kind != Buffer::Kind::temporary)
      value = value_of(part.detach().clone());
    graph_.outputs.push_back(value);
  }
  return form;
}

std::vector<Ref<Storage>> GraphBuilder::held_placeholders() const {
  std::vector<Ref<Storage>> held;
  for (Storage* storage : placeholders_) {
    if (storage != nullptr) held.push_back(Ref<Storage>::share(storage));
  }
  return held;
}

Leftover GraphBuilder::add_leftover(const Ref<Storage>& storage) {
  lengths_.fix(storage->buffer);
  add_output(TensorImpl::make(Operand({storage->bytes}, DType::u8), storage));
  return {storage, graph_.outputs.size() - 1};
}

void GraphBuilder::reads_length(const Tensor& tensor) {
  const Storage& storage = *impl(tensor).storage;
  if (storage.recording == serial) lengths_.fix(storage.buffer);
}

}  // namespace spool::detail
