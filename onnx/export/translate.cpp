// The value graph has buffers that are viewed and written; ONNX has values that never change. So each buffer
// has the name of what it holds now, and a view is made from that whenever it is read after a write.
#include "onnx/export/translate.hpp"

#include <algorithm>
#include <set>

namespace spool::detail::onnx {
namespace {

const Writer* writer_for(const Op& op) {
  static const Writers all = [] {
    Writers writers = elementwise_writers();
    writers.merge(arrangement_writers());
    writers.merge(layer_writers());
    return writers;
  }();
  const auto found = all.find(op.name);
  return found != all.end() ? &found->second : nullptr;
}

class Translator {
 public:
  Translator(const Recording& recording, const std::vector<Initializer>& known)
      : graph_(recording.graph),
        result_count_(recording.results.size()),
        held_(graph_.buffers.size()),
        views_(graph_.values.size()) {
    for (const Initializer& each : known) known_.emplace(impl(each.tensor).storage.get(), &each);
    for (const Subject& subject : recording.subjects) {
      if (subject.tensor.defined() && subject.tensor.requires_grad()) trained_.insert(subject.storage.get());
    }
  }

  Draft run(const Names& input_names) {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      write(graph_.inputs[i], input_names[i]);
      draft_.graph.inputs.push_back(port_for(input_names[i], graph_.inputs[i].type));
    }
    translate_range(0, graph_.operations.size());
    for (const Value& output : std::span(graph_.outputs).first(result_count_)) {
      const auto id = static_cast<size_t>(std::ranges::find(graph_.values, output) - graph_.values.begin());
      draft_.graph.outputs.push_back(port_for(id < views_.size() ? read(id) : part_of(output), output.type));
    }
    draft_.prune();
    return std::move(draft_);
  }

 private:
  /// All of a buffer, in row-major order.
  struct Held {
    std::string name;
    Shape shape;
    size_t writes = 0;
  };
  struct View {
    bool seen = false;
    const Operation* made_by = nullptr;
    std::string name;
    size_t writes = 0;  ///< Of its buffer, when it got that name.
  };

  static Port port_for(const std::string& name, const Operand& type) {
    std::vector<Dim> dims;
    for (const int64_t size : type.shape) dims.push_back({size});
    return {name, type.dtype, dims};
  }

  void translate_range(size_t begin, size_t end) {
    std::vector<size_t> outermost;
    for (; end > begin; end -= 1 + graph_.operations[end - 1].parts.value_or(0)) outermost.push_back(end - 1);
    std::for_each(outermost.rbegin(), outermost.rend(), [&](size_t place) { translate_one(place); });
  }

  void translate_one(size_t place) {
    const Operation& operation = graph_.operations[place];
    for (const ValueId id : operation.inputs) views_[id].seen = true;
    if (operation.op->view != nullptr) {
      View& view = views_[operation.results[0]];
      if (!std::exchange(view.seen, true)) view.made_by = &operation;
      return;
    }
    if (operation.results.empty()) return;  // A check. ONNX's operators make their own.
    const Writer* writer = writer_for(*operation.op);
    const Operand& first = graph_.values[operation.results[0]].type;
    Names names;
    // ONNX Runtime refuses empty tensors in some operators, and crashes in others.
    if (writer != nullptr && first.numel == 0 && operation.results.size() == 1) {
      names = {draft_.filled(first.shape, constant(0, first.dtype))};
    } else if (writer != nullptr) {
      names = (*writer)(usage_of(operation)).names;
    }
    if (names.empty() && operation.parts) return translate_range(place - *operation.parts, place);
    const std::string what = operation.op->name + std::string(writer != nullptr ? " as it is used here" : "");
    names.resize(operation.results.size());
    for (size_t i = 0; i < names.size(); ++i) {
      if (operation.results[i] == 0) continue;
      if (names[i].empty()) names[i] = draft_.add_missing(what, usage_of(operation).in);
      views_[operation.results[i]].seen = true;
      write(graph_.values[operation.results[i]], names[i]);
    }
  }

  Usage usage_of(const Operation& operation) {
    Usage use{draft_, operation.attrs, {}, {}, graph_.values[operation.results[0]].type};
    for (const ValueId id : operation.inputs) {
      use.in.push_back(id != 0 ? read(id) : "");
      use.types.push_back(graph_.values[id].type);
    }
    return use;
  }

  std::string read(size_t id) {
    const Value& value = graph_.values[id];
    const Buffer& buffer = graph_.buffers[value.buffer];
    View& view = views_[id];
    // The recording merges equal numbers, which at another batch size may differ.
    const bool is_number =
        buffer.storage && buffer.storage->constant && buffer.bytes <= 8 && known_as(value) == nullptr;
    if (!view.name.empty() && view.writes == held_[value.buffer].writes && !is_number) return view.name;
    view.writes = held_[value.buffer].writes;
    if (buffer.storage) {
      const Initializer* known = known_as(value);
      if (known != nullptr)
        return view.name = draft_.store(known->tensor, known->name, role_of(buffer, known));
      if (view.made_by == nullptr) {
        const Tensor values = TensorImpl::make(value.type, buffer.storage, value.offset);
        return view.name = draft_.store(values, {}, role_of(buffer, nullptr));
      }
    } else if (graph_.covers_buffer(value) || view.made_by == nullptr) {
      return view.name = part_of(value);
    }
    const Usage use = usage_of(*view.made_by);
    if (const Writer* writer = writer_for(*view.made_by->op)) return view.name = (*writer)(use).names[0];
    int64_t offset = 0;
    const Operand& base = use.types[0];
    const Operand type = view.made_by->op->view(Operand(base.shape, base.dtype), use.attrs, offset);
    return view.name = use("Gather", {draft_.reshaped(use.in[0], {base.numel}), positions(type, offset)});
  }

  const Initializer* known_as(const Value& value) const {
    for (auto [each, end] = known_.equal_range(graph_.buffers[value.buffer].storage.get()); each != end;
         ++each) {
      const TensorImpl& tensor = impl(each->second->tensor);
      if (tensor.offset == value.offset && tensor.type == value.type) return each->second;
    }
    return nullptr;
  }

  Role role_of(const Buffer& buffer, const Initializer* known) const {
    if (trained_.contains(buffer.storage.get())) return Role::parameter;
    return known != nullptr ? known->role : Role::constant;
  }

  /// Where the elements of a view lie among those of its base.
  std::string positions(const Operand& type, int64_t offset) {
    std::string places = draft_.scalar(offset);
    for (int64_t dim = 0; dim < type.rank(); ++dim) {
      const std::string steps =
          draft_.add("Mul", {draft_.range(type.shape[dim]), draft_.scalar(type.strides[dim])});
      places = draft_.add("Add", {draft_.add("Unsqueeze", {places, draft_.ints({-1})}), steps});
    }
    return places;
  }

  /// Memory that was never written holds zeros.
  std::string whole_as(BufferId buffer, const Operand& type) {
    const Held& held = held_[buffer];
    if (held.name.empty()) return draft_.filled(type.shape, constant(0, type.dtype));
    return held.shape == type.shape ? held.name : draft_.reshaped(held.name, type.shape);
  }

  Operand flat_buffer_of(const Value& value) const {
    return {{graph_.buffers[value.buffer].bytes / size_of(value.type.dtype)}, value.type.dtype};
  }

  std::string part_of(const Value& value) {
    if (graph_.covers_buffer(value)) return whole_as(value.buffer, value.type);
    return draft_.add("Gather", {whole_as(value.buffer, flat_buffer_of(value)),
                                 positions(value.type, value.offset / size_of(value.type.dtype))});
  }

  void write(const Value& value, const std::string& name) {
    Held& held = held_[value.buffer];
    if (graph_.covers_buffer(value)) {
      held = {name, value.type.shape, held.writes + 1};
    } else if (value.type.numel > 0) {
      const Operand flat = flat_buffer_of(value);
      const Shape count{value.type.numel};
      const Names inputs{whole_as(value.buffer, flat),
                         draft_.reshaped(positions(value.type, value.offset / size_of(flat.dtype)), count),
                         draft_.reshaped(name, count)};
      held = {draft_.add("ScatterElements", inputs), flat.shape, held.writes + 1};
    }
  }

  const ValueGraph& graph_;
  size_t result_count_;  ///< The graph's further outputs are caches.
  std::multimap<const Storage*, const Initializer*> known_;
  std::set<const Storage*> trained_;
  std::vector<Held> held_;   ///< By buffer.
  std::vector<View> views_;  ///< By value.
  Draft draft_;
};

}  // namespace

Draft translate(const Recording& recording, const Names& input_names, const std::vector<Initializer>& known) {
  return Translator(recording, known).run(input_names);
}

}  // namespace spool::detail::onnx
