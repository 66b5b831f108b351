#include <spool/ops/arithmetic.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <map>

#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"

namespace spool {

using namespace detail;

namespace {

/// One character for each dim. Those of an ellipsis get the last of these digits, so that they align at their
/// end.
using Labels = std::string;
constexpr std::string_view ellipsis_labels = "01234567";

/// Those of `labels` that are, or are not, `among` the others.
Labels labels_where(const Labels& labels, bool among, const Labels& others) {
  Labels found;
  std::ranges::copy_if(labels, std::back_inserter(found),
                       [&](char label) { return (others.find(label) != Labels::npos) == among; });
  return found;
}

Labels parse_labels(const std::string& text, int64_t ellipsis_dims) {
  const size_t dots = text.find("...");
  Labels labels = text;
  if (dots != Labels::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }))
    fail("einsum", R"("{}" may hold only letters and one "...")", text);
  if (dots != Labels::npos && ellipsis_dims > 0)
    labels.insert(dots, ellipsis_labels.substr(ellipsis_labels.size() - static_cast<size_t>(ellipsis_dims)));
  return labels;
}

struct LabelledTensor {
  int64_t dim_of(char label) const { return static_cast<int64_t>(labels.find(label)); }

  Shape sizes_of(const Labels& some) const {
    Shape sizes;
    for (const char label : some) sizes.push_back(values.size(dim_of(label)));
    return sizes;
  }

  Tensor ordered(const Labels& order) const {
    Shape dims;
    for (const char label : order) dims.push_back(dim_of(label));
    return permute(values, dims);
  }

  /// With one dim for each of three groups of labels.
  Tensor grouped(const Labels& a, const Labels& b, const Labels& c) const {
    return reshape(ordered(a + b + c), {sizes_of(a).numel(), sizes_of(b).numel(), sizes_of(c).numel()});
  }

  void sum_all_but(const Labels& kept) {
    DimList dims;
    for (const char label : labels_where(labels, false, kept)) dims.push_back(dim_of(label));
    if (!dims.empty()) values = sum(values, dims);
    labels = labels_where(labels, true, kept);
  }

  void take_diagonals() {
    for (size_t first = 0; first < labels.size();) {
      const char label = labels[first];
      const size_t second = labels.find(label, first + 1);
      if (second == Labels::npos) {
        ++first;
        continue;
      }
      const auto rows = static_cast<int64_t>(first), columns = static_cast<int64_t>(second);
      if (values.size(rows) != values.size(columns)) {
        fail("einsum", "{} is repeated in one operand with sizes {} and {}", label, values.size(rows),
             values.size(columns));
      }
      values = diagonal(values, 0, rows, columns);
      labels.erase(second, 1).erase(first, 1) += label;
    }
  }

  Tensor values;
  Labels labels;
};

/// Sums over the labels that are not `kept`.
LabelledTensor contract_pair(LabelledTensor a, LabelledTensor b, const Labels& kept) {
  a.sum_all_but(kept + b.labels);
  b.sum_all_but(kept + a.labels);
  const Labels shared = labels_where(a.labels, true, b.labels);
  const Labels batch = labels_where(shared, true, kept), inner = labels_where(shared, false, kept);
  const Labels rows = labels_where(a.labels, false, shared), columns = labels_where(b.labels, false, shared);
  const Tensor left = a.grouped(batch, rows, inner), right = b.grouped(batch, inner, columns);
  const Tensor product = inner.empty()               ? left * right
                         : is_floating(left.dtype()) ? matmul(left, right)
                                                     : sum(unsqueeze(left, 3) * unsqueeze(right, 1), 2);
  Shape shape = a.sizes_of(batch + rows);
  for (const int64_t size : b.sizes_of(columns)) shape.push_back(size);
  return {reshape(product, shape), batch + rows + columns};
}

/// Drops the dims of size 1 that are broadcast, after which each label has one size.
void align_label_sizes(std::vector<LabelledTensor>& terms) {
  std::map<char, int64_t> sizes;
  for (const LabelledTensor& term : terms) {
    for (const char label : term.labels) {
      const int64_t size = term.values.size(term.dim_of(label));
      if (size != 1 && sizes.emplace(label, size).first->second != size) {
        fail("einsum", "the sizes {} and {} of {} do not broadcast", sizes[label], size,
             label < 'A' ? "..." : Labels(1, label));
      }
    }
  }
  for (LabelledTensor& term : terms) {
    for (const char label : Labels(term.labels)) {
      if (!sizes.contains(label) || term.values.size(term.dim_of(label)) != 1) continue;
      term.values = squeeze(term.values, term.dim_of(label));
      std::erase(term.labels, label);
    }
  }
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string rest = text.substr(0, arrow) + ",";
  if (const auto count = static_cast<size_t>(std::ranges::count(rest, ',')); count != operands.size())
    fail("einsum", R"("{}" names {} operands, got {})", equation, count, operands.size());
  for (const Tensor& operand : operands) require_dense("einsum", operand);
  const DType dtype = result_dtype(operands);

  std::vector<LabelledTensor> terms;
  terms.reserve(operands.size());
  Labels all_labels;
  int64_t ellipsis_dims = 0;
  for (const Tensor& operand : operands) {
    const std::string part = rest.substr(0, rest.find(','));
    rest.erase(0, part.size() + 1);
    const int64_t unnamed = operand.dim() - std::ssize(parse_labels(part, 0));
    const Labels labels = parse_labels(part, unnamed);
    if (std::ssize(labels) != operand.dim())
      fail("einsum", R"("{}" does not fit an operand of shape {})", part, operand.shape());
    ellipsis_dims = std::max(ellipsis_dims, unnamed);
    all_labels += labels;
    terms.push_back({is_floating(dtype) ? widened(operand.to(dtype)) : operand.to(DType::i64), labels});
    terms.back().take_diagonals();
  }
  align_label_sizes(terms);

  Labels output = parse_labels(arrow != text.npos ? text.substr(arrow + 2) : "...", ellipsis_dims);
  for (char label = 'A'; label <= 'z' && arrow == text.npos; ++label) {
    if (std::ranges::count(all_labels, label) == 1) output += label;
  }
  for (const char label : output) {
    if (std::ranges::count(output, label) > 1 || all_labels.find(label) == Labels::npos)
      fail("einsum", R"({} must occur once in the result of "{}", and in an operand)", label, equation);
  }

  LabelledTensor result = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    Labels kept = output;
    for (size_t later = next + 1; later < terms.size(); ++later) kept += terms[later].labels;
    result = contract_pair(result, terms[next], kept);
  }
  result.sum_all_but(output);
  return result.ordered(output).to(dtype);
}

}  // namespace spool
