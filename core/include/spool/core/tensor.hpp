#pragma once
#include <spool/core/dtype.hpp>
#include <spool/core/error.hpp>
#include <spool/core/shape.hpp>

#include <span>
#include <utility>

namespace spool {

namespace detail {
struct TensorImpl;
class Variable;

/// How many threads are recording a step. Only then does anyone need to see what happens to a handle.
inline constinit int32_t active_recordings = 0;
inline bool any_recording() noexcept { return __atomic_load_n(&active_recordings, __ATOMIC_RELAXED) != 0; }

/// An intrusive, thread-safe reference count.
struct Counted {
  void retain() const noexcept { __atomic_fetch_add(&references, 1, __ATOMIC_RELAXED); }
  bool unique() const noexcept { return __atomic_load_n(&references, __ATOMIC_ACQUIRE) == 1; }
  /// True if that was the last reference. A sole owner races with nobody, so it skips the locked instruction.
  bool release() const noexcept {
    return unique() || __atomic_sub_fetch(&references, 1, __ATOMIC_ACQ_REL) == 0;
  }
  mutable int32_t references = 1;
};
}  // namespace detail

struct BackwardOptions {
  bool retain_graph = false;  ///< Keep what the ops saved, for another backward().
  bool create_graph = false;  ///< Record the backward pass too, for higher derivatives.
};

/// A cheap handle: copies share data and gradient, and `const` protects neither.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : impl_(other.impl_) {
    if (impl_ == nullptr) return;
    impl_->retain();
    if (detail::any_recording()) [[unlikely]]
      copied_from(other);
  }
  [[gnu::always_inline]] Tensor(Tensor&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {
    if (impl_ != nullptr && (other.is_followed() || detail::any_recording())) [[unlikely]]
      moved_from(other);
  }
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(impl_, other.impl_);
    if (is_followed() || detail::any_recording()) [[unlikely]]
      assigned_over(other);
    return *this;
  }
  [[gnu::always_inline]] ~Tensor() {
    if (impl_ != nullptr || is_followed()) drop();
  }

  bool defined() const noexcept { return impl_ != nullptr; }
  /// Whether both handles are copies of one.
  bool is_same(const Tensor& other) const noexcept { return impl_ == other.impl_; }
  Shape shape() const;
  /// In elements.
  Shape strides() const;
  int64_t size(int64_t dim) const;
  int64_t dim() const;
  int64_t numel() const;
  DType dtype() const;
  Device device() const;
  bool is_contiguous() const;

  /// These three return the tensor itself if it already is as asked.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  Tensor contiguous() const;
  Tensor clone() const;
  /// The same data without the history.
  Tensor detach() const;
  /// Overwrites the values; `source` is broadcast and converted.
  Tensor copy_(const Tensor& source) const;
  Tensor fill_(Number value) const;
  Tensor zero_() const { return fill_(0); }

  /// item(), to_vector() and copy_to() convert to T, and give row-major, dense values.
  template <class T>
  T item() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return static_cast<T>(read_item<int64_t>());
    } else {
      return read_item<T>();
    }
  }
  template <class T>
  std::vector<T> to_vector() const {
    const auto count = static_cast<size_t>(numel());
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;  // vector<bool> has no data()
    std::vector<Stored> values(count);
    read("to_vector", values.data(), count, dtype_of<T>());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }
  /// Takes a std::span, or anything else with data() and size(), of exactly numel() elements.
  template <class Range>
  void copy_to(Range&& out) const {
    const std::span values(out);
    read("copy_to", values.data(), values.size(), dtype_of<typename decltype(values)::element_type>());
  }
  /// No copy; checked for dtype and contiguity. Use `data<const T>()` for a read-only tensor.
  template <class T>
  T* data() const {
    return static_cast<T*>(checked_data(dtype_of<std::remove_const_t<T>>(), !std::is_const_v<T>));
  }

  bool requires_grad() const;
  Tensor requires_grad_(bool on = true) const;
  /// Whether no recorded op made this tensor. Only leaves receive a grad().
  bool is_leaf() const;
  /// Undefined until a backward() reaches this tensor.
  Tensor grad() const;
  /// An undefined tensor clears the gradient.
  void set_grad(const Tensor& gradient) const;
  void backward(BackwardOptions options = {}) const;
  void backward(const Tensor& seed, BackwardOptions options = {}) const;

  bool is_sparse() const;
  /// The stored entries of a sparse tensor.
  int64_t nnz() const;
  Tensor to_sparse() const;
  Tensor to_dense() const;

 private:
  friend struct detail::TensorImpl;
  friend class detail::Variable;
  bool is_followed() const noexcept { return variable_ != nullptr; }
  void copied_from(const Tensor& source) noexcept;
  void moved_from(Tensor& source) noexcept;
  void assigned_over(const Tensor& earlier) noexcept;
  void drop() noexcept;
  void read(const char* who, void* out, size_t count, DType dtype) const;
  void* checked_data(DType dtype, bool writable) const;
  template <class T>
  T read_item() const {
    T value{};
    read("item", &value, 1, dtype_of<T>());
    return value;
  }

  detail::Counted* impl_ = nullptr;
  mutable detail::Variable* variable_ = nullptr;  ///< Set while a compiled step relies on this very handle.
};

/// The values, with long dims cut short, then shape and dtype.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace spool
