#pragma once
#include <spool/core/dtype.hpp>
#include <spool/core/error.hpp>
#include <spool/core/shape.hpp>

#include <atomic>
#include <span>
#include <utility>

#if defined(__GNUC__) || defined(__clang__)
#define SPOOL_DETAIL_INLINE [[gnu::always_inline]]
#else
#define SPOOL_DETAIL_INLINE __forceinline
#endif

namespace spool {

namespace detail {
struct TensorImpl;
class Variable;

/// How many threads are recording a step. Only then does anyone need to see what happens to a handle.
inline constinit std::atomic<int32_t> active_recordings = 0;
inline bool any_recording() noexcept { return active_recordings.load(std::memory_order_relaxed) != 0; }

/// An intrusive, thread-safe reference count.
struct Counted {
  void retain() const noexcept { references.fetch_add(1, std::memory_order_relaxed); }
  bool unique() const noexcept { return references.load(std::memory_order_acquire) == 1; }
  /// True if that was the last reference. A sole owner races with nobody, so it skips the locked instruction.
  bool release() const noexcept {
    return unique() || references.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }
  mutable std::atomic<int32_t> references = 1;
};
}  // namespace detail

namespace indexing {
class TensorIndex;
}
struct ValuesAndIndices;
struct VarianceOptions;

/// The options of Tensor::backward().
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
  SPOOL_DETAIL_INLINE Tensor(Tensor&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {
    if (impl_ != nullptr && (other.is_followed() || detail::any_recording())) [[unlikely]]
      moved_from(other);
  }
  /// Points this handle at the other's tensor. To write values, use copy_().
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(impl_, other.impl_);
    if (is_followed() || detail::any_recording()) [[unlikely]]
      assigned_over(other);
    return *this;
  }
  SPOOL_DETAIL_INLINE ~Tensor() {
    if (impl_ != nullptr || is_followed()) drop();
  }

  /// False for `Tensor()`, which stands for PyTorch's None.
  bool defined() const noexcept { return impl_ != nullptr; }
  /// Whether both handles are copies of one.
  bool is_same(const Tensor& other) const noexcept { return impl_ == other.impl_; }
  /// The size of each dim.
  Shape shape() const;
  /// In elements.
  Shape strides() const;
  /// The size of one dim, which may count from the end.
  int64_t size(int64_t dim) const;
  /// The number of dims.
  int64_t dim() const;
  /// The number of elements.
  int64_t numel() const;
  /// The type of the elements.
  DType dtype() const;
  /// Where the values lie.
  Device device() const;
  /// Whether the elements lie in row-major order, without gaps.
  bool is_contiguous() const;

  /// These three return the tensor itself if it already is as asked.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  /// In row-major order, without gaps.
  Tensor contiguous() const;
  /// A copy of the values, through which the gradient passes.
  Tensor clone() const;
  /// The same data without the history.
  Tensor detach() const;
  /// Overwrites the values; `source` is broadcast and converted.
  Tensor copy_(const Tensor& source) const;
  /// Sets every element.
  Tensor fill_(Number value) const;
  /// Sets every element to 0.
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
  /// All values.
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

  /// Whether ops on this tensor are recorded for backward().
  bool requires_grad() const;
  /// Sets that for a leaf, and returns it.
  Tensor requires_grad_(bool on = true) const;
  /// Whether no recorded op made this tensor. Only leaves receive a grad().
  bool is_leaf() const;
  /// Undefined until a backward() reaches this tensor.
  Tensor grad() const;
  /// An undefined tensor clears the gradient.
  void set_grad(const Tensor& gradient) const;
  /// Adds this scalar's gradient to the grad() of each leaf. With a `seed`, it may have any shape.
  void backward(BackwardOptions options = {}) const;
  void backward(const Tensor& seed, BackwardOptions options = {}) const;

  /// Whether only some entries or slices are stored.
  bool is_sparse() const;
  /// The stored entries of a sparse tensor.
  int64_t nnz() const;
  /// A matrix as CSR, without its zeros.
  Tensor to_sparse() const;
  /// With every element stored.
  Tensor to_dense() const;

  /// select(x, 0, i), a view. To write there, use copy_() or index_put_().
  Tensor operator[](int64_t i) const;
  void operator[](detail::NoDim auto) const = delete;
  /// index({ids}), for indices or a mask.
  Tensor operator[](const Tensor& ids) const;
  /// Python's `x[...]` and `x[...] = value`, or with `accumulate` a sum. See <spool/ops/subscripts.hpp>.
  Tensor index(const std::vector<indexing::TensorIndex>& indices) const;
  /// Writes `value` where index() would read.
  Tensor index_put_(const std::vector<indexing::TensorIndex>& indices, const Tensor& value,
                    bool accumulate = false) const;
  Tensor index_put_(const std::vector<indexing::TensorIndex>& indices, Number value) const;
  /// PyTorch's gather: take_along_dim(), but `index` is not broadcast, and may be the smaller.
  Tensor gather(int64_t dim, const Tensor& index) const;
  /// reshape(), but refuses to copy.
  Tensor view(const Shape& shape) const;
  /// The transpose of at most two dims.
  Tensor t() const;

  /// @name Ops as members
  /// @{

  /// The function of this name in namespace spool, on this tensor. That of std() is stddev().
  Tensor neg() const;
  Tensor abs() const;
  Tensor sign() const;
  Tensor floor() const;
  Tensor ceil() const;
  Tensor round() const;
  Tensor square() const;
  Tensor reciprocal() const;
  Tensor sqrt() const;
  Tensor rsqrt() const;
  Tensor exp() const;
  Tensor expm1() const;
  Tensor log() const;
  Tensor log1p() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor tanh() const;
  Tensor sigmoid() const;
  Tensor erf() const;
  Tensor relu() const;
  Tensor isnan() const;
  Tensor isinf() const;
  Tensor isfinite() const;
  Tensor logical_not() const;
  Tensor tan() const;
  Tensor asin() const;
  Tensor acos() const;
  Tensor atan() const;
  Tensor sinh() const;
  Tensor cosh() const;
  Tensor asinh() const;
  Tensor acosh() const;
  Tensor atanh() const;
  Tensor lgamma() const;
  Tensor softmax(int64_t dim) const;
  Tensor log_softmax(int64_t dim) const;

  Tensor add(const Tensor& other, Number alpha = 1) const;
  Tensor add(Number other) const;
  Tensor sub(const Tensor& other, Number alpha = 1) const;
  Tensor sub(Number other) const;
  Tensor mul(const Tensor& other) const;
  Tensor mul(Number other) const;
  Tensor div(const Tensor& other) const;
  Tensor div(Number other) const;
  Tensor pow(const Tensor& other) const;
  Tensor pow(Number other) const;
  Tensor eq(const Tensor& other) const;
  Tensor eq(Number other) const;
  Tensor ne(const Tensor& other) const;
  Tensor ne(Number other) const;
  Tensor add_(const Tensor& other, Number alpha = 1) const;
  Tensor add_(Number other) const;
  Tensor sub_(const Tensor& other, Number alpha = 1) const;
  Tensor sub_(Number other) const;
  Tensor mul_(const Tensor& other) const;
  Tensor mul_(Number other) const;
  Tensor div_(const Tensor& other) const;
  Tensor div_(Number other) const;
  Tensor clamp(Number low, Number high) const;
  Tensor clamp(const Tensor& low, const Tensor& high) const;
  Tensor clamp_min(Number low) const;
  Tensor clamp_max(Number high) const;
  Tensor clamp_(Number low, Number high) const;
  Tensor relu_() const;
  Tensor masked_fill(const Tensor& mask, Number value) const;
  Tensor masked_fill_(const Tensor& mask, Number value) const;
  Tensor uniform_(double low = 0, double high = 1) const;
  Tensor normal_(double mean = 0, double std = 1) const;
  Tensor matmul(const Tensor& other) const;
  Tensor dot(const Tensor& other) const;
  Tensor outer(const Tensor& other) const;

  Tensor sum() const;
  Tensor sum(const DimList& dims, bool keepdim = false) const;
  Tensor mean() const;
  Tensor mean(const DimList& dims, bool keepdim = false) const;
  Tensor prod() const;
  Tensor prod(const DimList& dims, bool keepdim = false) const;
  Tensor amax(const DimList& dims = {}, bool keepdim = false) const;
  Tensor amin(const DimList& dims = {}, bool keepdim = false) const;
  Tensor any(const DimList& dims = {}, bool keepdim = false) const;
  Tensor all(const DimList& dims = {}, bool keepdim = false) const;
  Tensor logsumexp(const DimList& dims, bool keepdim = false) const;
  Tensor norm(double p = 2, const DimList& dims = {}, bool keepdim = false) const;
  Tensor var(const DimList& dims = {}) const;
  Tensor var(const DimList& dims, VarianceOptions options) const;
  Tensor std(const DimList& dims = {}) const;
  Tensor std(const DimList& dims, VarianceOptions options) const;
  Tensor cumsum(int64_t dim) const;
  Tensor cumprod(int64_t dim) const;
  Tensor max() const;
  ValuesAndIndices max(int64_t dim, bool keepdim = false) const;
  Tensor min() const;
  ValuesAndIndices min(int64_t dim, bool keepdim = false) const;
  Tensor argmax() const;
  Tensor argmax(int64_t dim, bool keepdim = false) const;
  Tensor argmin() const;
  Tensor argmin(int64_t dim, bool keepdim = false) const;
  ValuesAndIndices sort(int64_t dim = -1, bool descending = false) const;
  Tensor argsort(int64_t dim = -1, bool descending = false) const;
  ValuesAndIndices topk(int64_t k, int64_t dim = -1, bool largest = true) const;
  void max(detail::NoDim auto, bool = false) const = delete;
  void min(detail::NoDim auto, bool = false) const = delete;
  void argmax(detail::NoDim auto, bool = false) const = delete;
  void argmin(detail::NoDim auto, bool = false) const = delete;
  void sort(detail::NoDim auto, bool = false) const = delete;
  void argsort(detail::NoDim auto, bool = false) const = delete;
  void topk(int64_t k, detail::NoDim auto, bool = false) const = delete;

  Tensor reshape(const Shape& shape) const;
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor squeeze() const;
  Tensor squeeze(int64_t dim) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor permute(const Shape& dims) const;
  Tensor expand(const Shape& shape) const;
  Tensor select(int64_t dim, int64_t index) const;
  Tensor slice(int64_t dim, int64_t start, int64_t end = INT64_MAX, int64_t step = 1) const;
  std::vector<Tensor> split(int64_t size, int64_t dim = 0) const;
  std::vector<Tensor> split(const std::vector<int64_t>& sizes, int64_t dim = 0) const;
  std::vector<Tensor> split(std::initializer_list<int64_t> sizes, int64_t dim = 0) const;
  std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
  std::vector<Tensor> unbind(int64_t dim = 0) const;
  Tensor tril(int64_t diagonal = 0) const;
  Tensor triu(int64_t diagonal = 0) const;
  Tensor index_select(int64_t dim, const Tensor& index) const;
  Tensor scatter_add(int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor scatter(int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor scatter(int64_t dim, const Tensor& index, Number value) const;
  Tensor index_add(int64_t dim, const Tensor& index, const Tensor& source, Number alpha = 1) const;
  Tensor flip(const DimList& dims) const;
  Tensor roll(const DimList& shifts, const DimList& dims = {}) const;
  Tensor repeat(const Shape& times) const;
  Tensor tile(const Shape& times) const;
  Tensor repeat_interleave(int64_t repeats) const;
  Tensor repeat_interleave(int64_t repeats, int64_t dim) const;
  Tensor diag(int64_t diagonal = 0) const;
  Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;
  /// @}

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
