// Tensors as text.
#include <algorithm>
#include <ostream>

#include "core/internal/context.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/node.hpp"

namespace spool {

using namespace detail;

namespace {

constexpr int64_t most_elements_in_full = 200;
constexpr int64_t edge_items = 3;

/// Lays out a dense host tensor in nested brackets, with its columns aligned.
class Printer {
 public:
  explicit Printer(const Tensor& tensor) : type_(impl(tensor).type), data_(values_of("to_string", tensor)) {}

  std::string text() {
    nested(0, 0);  // finds the widest cell
    return nested(0, 0);
  }

 private:
  std::string cell(int64_t offset) const {
    const std::byte* element = data_ + offset * size_of(type_.dtype);
    if (is_floating(type_.dtype)) {
      double real = 0;
      convert(element, type_.dtype, &real, DType::f64, 1);
      return fmt::format("{:.5g}", real);
    }
    int64_t integer = 0;
    convert(element, type_.dtype, &integer, DType::i64, 1);
    return type_.dtype == DType::boolean ? fmt::format("{}", integer != 0) : fmt::format("{}", integer);
  }

  std::string nested(int64_t dim, int64_t offset) {
    if (dim == type_.rank()) {
      const std::string text = cell(offset);
      width_ = std::max(width_, text.size());
      return fmt::format("{:>{}}", text, width_);
    }
    const auto dims_within = static_cast<size_t>(type_.rank() - dim - 1);
    const std::string separator = dims_within == 0 ? ", "
                                                   : "," + std::string(dims_within, '\n') +
                                                         std::string(static_cast<size_t>(dim) + 1, ' ');
    const int64_t size = type_.numel > 0 ? type_.shape[dim] : 0;
    std::string text = "[";
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0) text += separator;
      if (type_.numel > most_elements_in_full && i == edge_items && size > 2 * edge_items) {
        text += "..." + separator;
        i = size - edge_items;
      }
      text += nested(dim + 1, offset + i * type_.strides[dim]);
    }
    return text + "]";
  }

  Operand type_;
  const std::byte* data_;
  size_t width_ = 0;
};

std::string values_text(const Tensor& tensor) {
  if (recording() || impl(tensor).storage->kind == Storage::Kind::recorded)
    return "(recorded, without values)";
  if (!tensor.is_sparse()) return Printer(tensor.detach().to(Device::cpu)).text();
  const std::string entries = fmt::format("sparse, {} stored", tensor.nnz());
  return tensor.numel() > most_elements_in_full ? entries
                                                : values_text(tensor.detach().to_dense()) + " " + entries;
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "(undefined tensor)";
  const TensorImpl& self = impl(tensor);
  std::string text = fmt::format("{} {} {}", values_text(tensor), self.type.dtype, self.type.shape);
  if (tensor.device() != Device::cpu) text += fmt::format(" on {}", tensor.device());
  if (self.requires_grad)
    text += self.node ? fmt::format(", from {}", self.node->op.name) : ", requires grad";
  return text;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }

}  // namespace spool
