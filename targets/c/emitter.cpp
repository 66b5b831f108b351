#include "targets/c/emitter.hpp"

#include <algorithm>

#include "compiler/internal/fused.hpp"

namespace spool::detail::c {
namespace {

std::string sum_of(int64_t number, const std::string& index) {
  if (number == 0) return index;
  return index.empty() ? literal(number) : fmt::format("{} + {}", number, index);
}

struct Loop {
  int64_t count;
  std::vector<int64_t> strides;
};

/// Dims that every operand walks as one become one loop.
std::vector<Loop> merged_loops(const Shape& shape, const std::vector<Shape>& strides) {
  std::vector<Loop> loops;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    if (shape[dim] == 1) continue;
    Loop loop{shape[dim], {}};
    for (const Shape& steps : strides) loop.strides.push_back(steps[dim]);
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * shape[dim]; };
    if (!loops.empty() && std::ranges::equal(loops.back().strides, loop.strides, continues)) {
      loop.count *= loops.back().count;
      loops.pop_back();
    }
    loops.push_back(std::move(loop));
  }
  return loops;
}

}  // namespace

Emitter::Emitter(const Function& function, const Work& work, const Tensors& tensors, Used& used)
    : function_(function), work_(work), tensors_(tensors), used_(used) {
  for_each_value(function.graph, [&](const Value& value) { has_int8_ |= value.type.dtype == DType::i8; });
  for (const Instruction& instruction : function.graph.code) {
    if (instruction.op != &elementwise_chain_op) continue;
    for (const Chain::Step& step : Chain::of(instruction.attrs).steps)
      has_int8_ |= step.instruction.results[0].type.dtype == DType::i8;
  }
}

Place Emitter::place_of(const Value& value) const {
  const Graph& graph = function_.graph;
  const int64_t bytes = size_of(value.type.dtype);
  switch (graph.buffers[value.buffer].kind) {
    case Buffer::Kind::temporary:
      return {typed("work", value.type.dtype), (work_.offsets[value.buffer] + value.offset) / bytes};
    case Buffer::Kind::argument: {
      const auto position =
          std::ranges::find(graph.inputs, value.buffer, &Value::buffer) - graph.inputs.begin();
      return {function_.input_names[static_cast<size_t>(position)], value.offset / bytes};
    }
    default: return tensors_.place_of(graph.buffers[value.buffer], value);
  }
}

std::string Emitter::pointer(const Value& value, const std::string& index) {
  if (!value.present()) return "NULL";
  // Nothing is read there, but kernels add to their pointers, which C does not allow with NULL.
  if (value.type.numel == 0) return "(void*)state";
  const Place place = place_of(value);
  used_.arrays.insert(place.array);
  const std::string offset = sum_of(place.first, index);
  return offset.empty() ? place.array : place.array + " + " + offset;
}

std::string Emitter::element(const Value& value, const std::string& index) {
  const Buffer& buffer = function_.graph.buffers[value.buffer];
  if (index.empty() && tensors_.is_frozen(buffer))
    return literal(buffer.storage->data + value.offset, value.type.dtype);
  const Place place = place_of(value);
  used_.arrays.insert(place.array);
  const std::string offset = sum_of(place.first, index);
  return fmt::format("{}[{}]", place.array, offset.empty() ? "0" : offset);
}

std::string Emitter::text_of(const std::vector<Value>& values) {
  std::vector<std::string> pointers(values.size());
  std::ranges::transform(values, pointers.begin(), [&](const Value& value) { return pointer(value); });
  return listed(pointers);
}

void Emitter::declare(const std::string& declaration) {
  declares_ = true;
  line(declaration + ";");
}

std::string Emitter::constant(const std::string& type, const std::string& name, const std::string& fields) {
  used_.pieces.push_back(type);
  declare(fmt::format("static const {} {} = {{{}}}", type, name, fields));
  return "&" + name;
}

std::string Emitter::specialized(const std::string& kernel, const std::string& shape_type,
                                 const std::string& fields, const std::vector<Argument>& arguments) {
  std::vector<std::string> parameters;
  std::vector<std::string> passed{"&shape"};
  std::vector<std::string> given;
  for (const Argument& argument : arguments) {
    passed.push_back(argument.type.empty() ? argument.text : fmt::format("p{}", parameters.size()));
    if (argument.type.empty()) continue;
    parameters.push_back(argument.type + " " + passed.back());
    given.push_back(argument.text);
  }
  used_.pieces.insert(used_.pieces.end(), {"SPOOL_LAYER", shape_type});
  const std::string definition =
      fmt::format("({}) {{\n", listed(parameters)) +
      wrapped(fmt::format("  static const {} shape = {{{}}};", shape_type, fields)) +
      wrapped("  " + invocation(kernel, passed) + ";") + "}\n\n";
  // Without an underscore, it is no name of the model's.
  const auto [entry, is_new] =
      used_.layers.emplace(definition, fmt::format("layer{}", used_.layers.size() + 1));
  if (is_new) used_.new_layers += "SPOOL_LAYER void " + entry->second + definition;
  return entry->second + "(" + listed(given) + ")";
}

Argument Emitter::reads(const Value& value, const std::string& index) {
  const Argument argument = writes(value, index);
  return {value.present() ? "const " + argument.type : "", argument.text};
}

Argument Emitter::writes(const Value& value, const std::string& index) {
  return {value.present() ? fmt::format("{}*", type_of(value.type.dtype)) : "", pointer(value, index)};
}

Argument Emitter::table_of_bytes(DType dtype, const std::string& bytes) {
  const std::string type = fmt::format("const {}*", type_of(dtype));
  if (bytes.empty()) return {type, "(void*)state"};
  const std::string name = fmt::format("table{}", used_.tables.size() + 1);
  return {type, used_.tables.emplace(std::pair(dtype, bytes), name).first->second};
}

Argument Emitter::scratch(const Instruction& instruction, int64_t first) {
  if (scratch_bytes(instruction) == 0) return {"", "NULL"};
  const auto place = static_cast<size_t>(&instruction - function_.graph.code.data());
  const DType dtype = scratch_dtype(instruction);
  const std::string array = typed("work", dtype);
  used_.arrays.insert(array);
  return {fmt::format("{}*", type_of(dtype)),
          fmt::format("{} + {}", array, work_.scratch_offsets[place] / size_of(dtype) + first)};
}

void Emitter::copy(const std::string& to, const Value& from) {
  line(fmt::format("memcpy({}, {}, {} * {});", to, pointer(from), from.type.numel, element_bytes(from)));
}

void Emitter::copy(const Value& to, const Value& from) {
  if (from.type.numel > 0 && !starts_alike(to, from)) copy(pointer(to), from);
}

void Emitter::clear(const Value& value) {
  if (value.type.numel > 0)
    line(fmt::format("memset(&{}, 0, {} * {});", element(value), value.type.numel, element_bytes(value)));
}

void Emitter::loops(const Shape& shape, const std::vector<Shape>& strides,
                    const std::function<std::string(const Indices&)>& body) {
  constexpr std::string_view counters = "ijklmnpq";
  if (shape.numel() == 0) return;
  const size_t outer_depth = depth_;
  Indices indices(strides.size());
  for (const Loop& loop : merged_loops(shape, strides)) {
    const char counter = counters[depth_];
    line(fmt::format("for (size_t {0} = 0; {0} < {1}; ++{0}) {{", counter, loop.count));
    ++depth_;
    for (size_t i = 0; i < indices.size(); ++i) {
      if (loop.strides[i] == 0) continue;
      indices[i] += fmt::format("{}{}{}", indices[i].empty() ? "" : " + ", counter,
                                loop.strides[i] == 1 ? "" : fmt::format(" * {}", loop.strides[i]));
    }
  }
  if (const std::string last = body(indices); !last.empty()) line(last);
  while (depth_ > outer_depth) {
    --depth_;
    line("}");
  }
}

std::string Emitter::take(const std::string& condition) {
  const bool is_block = std::exchange(declares_, false) || (!condition.empty() && !lines_.empty());
  std::string text = !is_block ? "" : condition.empty() ? "  {\n" : fmt::format("  if ({}) {{\n", condition);
  for (const std::string& statement : std::exchange(lines_, {}))
    text += wrapped((is_block ? "    " : "  ") + statement);
  return is_block ? text + "  }\n" : text;
}

Value input(const Instruction& instruction, size_t i) {
  return i < instruction.inputs.size() ? instruction.inputs[i] : Value{};
}

Value result(const Instruction& instruction, size_t i) {
  return i < instruction.results.size() ? instruction.results[i] : Value{};
}

std::string element_bytes(const Value& value) {
  return value.present() ? fmt::format("sizeof({})", type_of(value.type.dtype)) : "0";
}

CKernel kernel_for(const Op& op) {
  static const CKernels table = [] {
    CKernels all;
    for (const auto family : {conv_kernels, elementwise_kernels, index_kernels, matmul_kernels, norm_kernels,
                              pool_kernels, quant_kernels, recurrent_kernels, reduce_kernels}) {
      all.merge(family());
    }
    return all;
  }();
  const auto found = table.find(&op);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace spool::detail::c
