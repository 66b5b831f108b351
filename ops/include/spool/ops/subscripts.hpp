// What stands between Python's brackets, for Tensor::index() and index_put_(), spelled as in LibTorch:
// `x[:, 1:, None, ids]` is `x.index({Slice(), Slice(1, None), None, ids})`.
//
// Without tensors the result is a view. Tensors of i32 or i64 may be negative, and are broadcast against each
// other; a boolean one stands for the coordinates where it holds. Their shape replaces their dims if those
// are adjacent, and otherwise comes first.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>

namespace spool::indexing {

/// A new dim of size 1, or an open bound of a Slice.
inline constexpr std::nullopt_t None = std::nullopt;
/// All the dims that nothing else names.
inline constexpr struct EllipsisType {
} Ellipsis;  ///< Python's `...`.

/// Python's `start:stop:step`.
struct Slice {
  explicit Slice(std::optional<int64_t> from = None, std::optional<int64_t> to = None,
                 std::optional<int64_t> by = None)
      : start(from.value_or(0)), stop(to.value_or(INT64_MAX)), step(by.value_or(1)) {}
  int64_t start;  ///< The first index.
  int64_t stop;   ///< The one after the last.
  int64_t step;   ///< The distance between them.
};

struct Selection;

/// One item between the brackets.
class TensorIndex {
 public:
  TensorIndex(std::nullopt_t /*none*/) : kind_(Kind::none) {}
  TensorIndex(EllipsisType /*ellipsis*/) : kind_(Kind::ellipsis) {}
  TensorIndex(int64_t place) : kind_(Kind::integer), slice_(place) {}
  TensorIndex(detail::NoDim auto) = delete;
  TensorIndex(const Slice& slice) : kind_(Kind::slice), slice_(slice) {}
  TensorIndex(Tensor tensor) : kind_(Kind::tensor), tensor_(std::move(tensor)) {}

 private:
  friend struct Selection;
  enum class Kind { none, ellipsis, integer, slice, tensor };
  Kind kind_;
  Slice slice_;
  Tensor tensor_;
};

}  // namespace spool::indexing
