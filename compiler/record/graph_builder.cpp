#include "compiler/record/graph_builder.hpp"

#include <algorithm>

#include "core/internal/random_state.hpp"

namespace spool::detail {

namespace {

/// Reads a buffer, and keeps its place among the ops with effects.
constexpr Op fence_op{.name = "fence",
                      .check = [](const Call&, ResultTypes&) {},
                      .choose = [](const Call&, Kernel& kernel) { kernel.set([](const Buffers&) {}); },
                      .has_effects = true};

/// No pass may move a write to the closure across code that might read it unseen.
void fence_host_calls(Graph& graph) {
  if (std::ranges::none_of(graph.code, [](const Instruction& each) { return each.op->reads_closure; }))
    return;
  std::map<BufferId, std::pair<size_t, size_t>> first_and_last_write;
  for (size_t place = 0; place < graph.code.size(); ++place) {
    for (const Value& result : graph.code[place].results) {
      if (result.present() && graph.buffers[result.buffer].kind == Buffer::Kind::lasting)
        first_and_last_write.try_emplace(result.buffer, place, place).first->second.second = place;
    }
  }
  std::vector<Instruction> fenced;
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const auto add_fences = [&](bool before) {
      for (const auto& [buffer, writes] : first_and_last_write) {
        if (before ? writes.first < place : writes.second > place)
          fenced.push_back(
              {&fence_op, {}, {{buffer, 0, Operand({graph.buffers[buffer].bytes}, DType::u8)}}, {}});
      }
    };
    const bool is_host_call = graph.code[place].op->reads_closure;
    if (is_host_call) add_fences(true);
    fenced.push_back(std::move(graph.code[place]));
    if (is_host_call) add_fences(false);
  }
  graph.code = std::move(fenced);
}

}  // namespace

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
  return graph_.buffers.size() - 1;
}

Ref<Storage> GraphBuilder::placeholder(int64_t bytes, Device device, Buffer::Kind kind) {
  auto storage = Ref<Storage>::adopt(new Storage);
  storage->bytes = bytes;
  storage->device = device;
  storage->kind = Storage::Kind::recorded;
  storage->recording = serial_;
  storage->buffer = static_cast<uint32_t>(add_buffer({.kind = kind, .bytes = bytes, .device = device}));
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

void GraphBuilder::add(const Op& op, const Attrs& attrs, Inputs inputs, Inputs results) {
  Instruction instruction{&op, attrs, {}, {}};
  instruction.inputs.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) instruction.inputs.push_back(value_of(inputs[i]));
  uint32_t fresh = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value& result = instruction.results.emplace_back(value_of(results[i]));
    if (!result.present()) continue;
    // Any other handle to the storage would not learn that its length has become flexible.
    const bool alone = impl(results[i]).storage->unique() && graph_.covers_buffer(result);
    if (alone && !written_[result.buffer] && graph_.buffers[result.buffer].kind == Buffer::Kind::temporary)
      fresh |= bits(i);
    written_[result.buffer] = true;
  }
  lengths_.note(graph_, instruction, fresh);
  for (size_t i = 0; i < results.size(); ++i) {
    if (lengths_.follows(instruction.results[i].buffer)) impl(results[i]).watched = true;
  }
  graph_.code.push_back(std::move(instruction));
}

Tensor GraphBuilder::add_dense_input(const Tensor& given) {
  const TensorImpl& self = impl(given);
  require_values("compile", *self.storage);
  Tensor stand_in = TensorImpl::make(
      self.type, placeholder(self.type.span_bytes(), self.storage->device, Buffer::Kind::argument));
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

void GraphBuilder::finish() {
  lengths_.finish(graph_);
  fence_host_calls(graph_);
}

void GraphBuilder::fix_length(const Tensor& tensor) {
  const Storage& storage = *impl(tensor).storage;
  if (storage.recording == serial_) lengths_.fix(storage.buffer);
}

}  // namespace spool::detail
