#include "onnx/operators/operator.hpp"

#include <spool/ops/views.hpp>

#include <algorithm>
#include <numeric>

#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"

namespace spool::detail::onnx {

const Attribute& Setup::read(const char* name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) refuse("it lacks the attribute {}", name);
  if (const auto* other = std::get_if<Unreadable>(&found->second))
    refuse("its attribute {} is {}", name, other->what);
  read_.insert(found->first);
  return found->second;
}

size_t Setup::choice(const char* name, std::initializer_list<std::string_view> texts) {
  if (!has(name)) return 0;
  const auto& text = get<std::string>(name);
  const auto* found = std::ranges::find(texts, text);
  if (found == texts.end()) refuse("{} = {}", name, excerpt(text));
  return static_cast<size_t>(found - texts.begin());
}

std::optional<DType> Setup::dtype(const char* name) {
  const int64_t code = integer(name, 0);
  if (code != 0 && !dtype_for(code)) refuse("{} = {}", name, type_name(code));
  return dtype_for(code);
}

void Setup::require_one_of(const char* name, size_t i) const {
  if (has(name) && has_input(i)) refuse("it has {} both as an attribute and as an input", name);
}

void Setup::require_all_read() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) refuse("the attribute {}", excerpt(name));
  }
}

const Source& Args::source(size_t i) const {
  static constexpr Source absent;
  read_ |= uint64_t{1} << std::min<size_t>(i, 63);
  return i < slots_.size() ? sources_[slots_[i]] : absent;
}

Tensor Args::operator[](size_t i) const { return placement_.placed(source(i)); }

std::vector<Tensor> Args::all() const {
  std::vector<Tensor> tensors;
  tensors.reserve(slots_.size());
  for (size_t i = 0; i < slots_.size(); ++i) tensors.push_back((*this)[i]);
  return tensors;
}

template <class T>
std::vector<T> Args::values(size_t i) const {
  const Source& from = source(i);
  if (from.tensor == nullptr) return {};
  if (!from.is_known() && recording())
    refuse("a compiled step needs its input {} to follow from shapes and constants alone", i);
  const OnHost on_host;
  return from.tensor->to(Device::cpu).to_vector<T>();
}

Ints Args::ints(size_t i, const Ints& absent) const { return has(i) ? values<int64_t>(i) : absent; }
Reals Args::reals(size_t i) const { return values<double>(i); }

Number Args::number(size_t i) const {
  const Operand& type = impl(*source(i).tensor).type;
  if (type.numel != 1) refuse("its input {} must be one number, got shape {}", i, type.shape);
  return is_floating(type.dtype) ? Number(reals(i)[0]) : Number(ints(i)[0]);
}

int64_t Args::integer(size_t i) const {
  const Number value = number(i);
  return value.dtype() == DType::i64 ? value.integer() : ints(i)[0];
}

Tensor Args::table(const Ints& values) const {
  return known_vector(values.data(), values.size(), DType::i64, DType::i64).to(device());
}
Tensor Args::table(const Reals& values, DType dtype) const {
  return known_vector(values.data(), values.size(), DType::f64, dtype).to(device());
}

void Args::require_all_read() const {
  for (size_t i = 0; i < std::min<size_t>(slots_.size(), 64); ++i) {
    if (has(i) && (read_ >> i & 1) == 0) refuse("its input {} is not supported beside the others", i);
  }
}

const std::map<std::string_view, const Operator*>& all_operators() {
  static const auto by_name = [] {
    std::map<std::string_view, const Operator*> found;
    for (const Operators family :
         {attention_operators(), elementwise_operators(), index_operators(), layer_operators(),
          ml_operators(), quantize_operators(), recognised_operators(), recurrent_operators(),
          reduce_operators(), resize_operators(), shape_operators(), source_operators(),
          window_operators()}) {
      for (const Operator& row : family) found.emplace(row.name, &row);
    }
    return found;
  }();
  return by_name;
}

std::string full_name(const Node& node) {
  return node.domain.empty() ? node.op : node.domain + "." + node.op;
}

Prepared prepare(const Node& node) {
  const auto found = all_operators().find(full_name(node));
  if (found == all_operators().end()) refuse("the operator itself");
  const Operator& row = *found->second;
  const int64_t newest = node.domain.empty() ? newest_opset : 5;
  if (node.opset < row.since || node.opset > newest)
    refuse("only opsets {} to {} are known", row.since, newest);
  Setup setup(node);
  const size_t needed =
      row.arity.most == any_number ? std::max(node.inputs.size(), row.arity.least) : row.arity.least;
  for (size_t i = 0; i < std::max(node.inputs.size(), needed); ++i) {
    if (i < needed && !setup.has_input(i)) refuse("it lacks its input {}", i);
    if (i >= row.arity.most && setup.has_input(i)) refuse("more than {} inputs", row.arity.most);
  }
  for (size_t i = row.arity.outputs; i < node.outputs.size(); ++i) {
    if (setup.wants(i)) refuse("more than {} outputs", row.arity.outputs);
  }
  Compute compute = row.prepare(setup);
  setup.require_all_read();
  return {std::move(compute), row.kind};
}

int64_t axis_of(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) refuse("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints axes_of(Ints axes, int64_t rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = axis_of(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) refuse("axis {} is named twice", *axis);
  }
  return axes;
}

Ints counting(int64_t first, int64_t end) {
  Ints numbers(static_cast<size_t>(std::max<int64_t>(end - first, 0)));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

int64_t size_between(const Shape& shape, int64_t first, int64_t end) {
  return std::accumulate(shape.begin() + first, shape.begin() + end, int64_t{1}, std::multiplies<>());
}

Tensor along(const Tensor& vector, int64_t dim, int64_t rank) {
  return reshape(vector, Shape(Ints(static_cast<size_t>(rank), 1)).replaced(dim, vector.numel()));
}

void require_rank(const char* what, const Tensor& x, int64_t rank) {
  if (x.dim() != rank) refuse("{} must have {} dims, got {}", what, rank, x.shape());
}

void require_shape(const char* what, const Tensor& x, const Shape& shape) {
  if (x.defined() && x.shape() != shape) refuse("{} must have shape {}, got {}", what, shape, x.shape());
}

}  // namespace spool::detail::onnx
