#pragma once
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <type_traits>
#include <vector>

namespace spool {

/// Up to eight sizes (or strides), stored inline.
class Shape {
 public:
  static constexpr int64_t max_rank = 8;  ///< The most dims that a tensor has.
  /// As for a standard container.
  using value_type = int64_t;
  /// As for a standard container.
  using iterator = int64_t*;
  /// As for a standard container.
  using const_iterator = const int64_t*;

  constexpr Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) { assign(sizes.begin(), sizes.size()); }
  Shape(const std::vector<int64_t>& sizes) { assign(sizes.data(), sizes.size()); }
  /// The sizes, as a vector.
  operator std::vector<int64_t>() const { return {begin(), end()}; }

  /// The number of dims.
  int64_t rank() const { return rank_; }
  /// The same, as a container gives it.
  size_t size() const { return static_cast<size_t>(rank_); }
  /// Whether there is no dim, as for a scalar.
  bool empty() const { return rank_ == 0; }
  /// The product of the sizes.
  int64_t numel() const {
    int64_t count = 1;
    for (const int64_t size : *this) count *= size;
    return count;
  }

  /// Unchecked, as in std::vector; Tensor::size() checks, and takes negative dims.
  int64_t& operator[](int64_t dim) { return sizes_[dim]; }
  int64_t operator[](int64_t dim) const { return sizes_[dim]; }
  /// The last dim's size.
  int64_t back() const { return sizes_[rank_ - 1]; }
  int64_t& back() { return sizes_[rank_ - 1]; }
  /// For range-for.
  iterator begin() { return sizes_; }
  /// For range-for.
  iterator end() { return sizes_ + rank_; }
  const_iterator begin() const { return sizes_; }
  const_iterator end() const { return sizes_ + rank_; }

  /// Adds a last dim.
  void push_back(int64_t size) {
    if (rank_ == max_rank) refuse_rank(max_rank + 1);
    sizes_[rank_++] = size;
  }
  /// Copies with one size added before `dim`, removed, or replaced.
  Shape inserted(int64_t dim, int64_t size) const;
  /// A copy without that dim.
  Shape erased(int64_t dim) const;
  /// A copy in which that dim has another size.
  Shape replaced(int64_t dim, int64_t size) const;

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    for (int64_t dim = 0; dim < a.rank_; ++dim) {
      if (a[dim] != b[dim]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void refuse_rank(size_t rank);
  void assign(const int64_t* sizes, size_t rank) {
    if (rank > max_rank) refuse_rank(rank);
    rank_ = static_cast<int64_t>(rank);
    for (size_t dim = 0; dim < rank; ++dim) sizes_[dim] = sizes[dim];
  }

  int64_t sizes_[max_rank] = {};
  int64_t rank_ = 0;
};

namespace detail {
/// C++ would take these for a dim in silence, where PyTorch means a flag or a bound.
template <class T>
concept NoDim = std::is_same_v<T, bool> || std::is_floating_point_v<T>;
}  // namespace detail

/// The dims that an op works on: one, as in `sum(x, 1)`, or a list, as in `sum(x, {0, -1})`.
class DimList : public Shape {
 public:
  /// Made as a Shape is.
  using Shape::Shape;
  DimList() = default;
  DimList(int64_t dim) : Shape{dim} {}
  DimList(detail::NoDim auto) = delete;
  DimList(const Shape& dims) : Shape(dims) {}
};

/// "[2, 3]"
std::string to_string(const Shape& shape);
/// Prints what to_string() gives.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace spool
