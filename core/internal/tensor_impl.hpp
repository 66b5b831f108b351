// What a Tensor points to. Ops ask for sizes through Tensor's own members, which a recording can see.
#pragma once
#include "core/internal/operand.hpp"
#include "core/internal/storage.hpp"

namespace spool::detail {

struct Node;

enum class Layout : uint8_t {
  strided,
  csr,     ///< Parts: i64 row_ptr [rows + 1], i64 cols [capacity], values [capacity].
  sliced,  ///< Parts: i64 count [], distinct i64 indices [capacity] along one dim, values [capacity, other
           ///< dims].
};

/// A sparse tensor is three contiguous tensors without history. Only the first `count` (or `row_ptr[rows]`)
/// entries of their capacity mean anything, so no op needs to read a value to know a shape.
struct SparseParts {
  Tensor extent;  ///< row_ptr, or count.
  Tensor indices;
  Tensor values;
  int64_t dim = 0;  ///< The dim that a sliced tensor's indices run along.
};

struct TensorImpl : Counted, Cached {
  explicit TensorImpl(const Operand& operand);
  ~TensorImpl();
  TensorImpl(const TensorImpl&) = delete;
  TensorImpl& operator=(const TensorImpl&) = delete;

  static Tensor make(const Operand& operand, Ref<Storage> storage, int64_t offset = 0);
  static TensorImpl* of(const Tensor& tensor) { return static_cast<TensorImpl*>(tensor.impl_); }

  /// The first element, unchecked. Use values_of() unless the tensor is known to hold values.
  std::byte* data() const { return storage->data + offset; }

  Operand type;
  Ref<Storage> storage;  ///< Of a sparse tensor, that of its values.
  int64_t offset = 0;    ///< In bytes.
  SparseParts parts;
  Tensor grad;
  Ref<Node> node;  ///< The op that made it; null for a leaf.
  uint64_t history_version = 0;
  uint32_t result_index = 0;  ///< Which of the node's results this is.
  uint32_t recording = 0;     ///< The recording during which this handle was made, if any.
  Layout layout = Layout::strided;
  bool requires_grad = false;
  bool is_view = false;
  bool is_number = false;    ///< Stands for a plain number, and so ranks lowest in type promotion.
  bool from_replay = false;  ///< The result of a compiled step.
  /// Eager code would have a history here, but that ended with a compiled step. Results inherit this.
  bool history_lost = false;
  bool grad_dropped = false;  ///< Eager code would have a gradient, but a compiled step did not keep it.
  std::atomic<bool> accumulating = false;  ///< A thread is adding to the gradient.
  bool watched = false;                    ///< A recording wants to know if host code looks at its length.
};

/// `tensor` must be defined.
inline TensorImpl& impl(const Tensor& tensor) { return *TensorImpl::of(tensor); }

/// Uninitialised. While a step is recorded it holds no values, so fill it through ops.
Tensor empty(const Shape& shape, DType dtype, Device device = Device::cpu);
/// Uninitialised host memory, also during a recording, for host code to fill through impl(t).data().
Tensor allocate_host(const Shape& shape, DType dtype);
/// For a tensor that host code has just filled. A recorded step gets a copy, since it may write to it.
Tensor fresh_on_each_replay(const Tensor& filled);
/// A 0-d constant.
Tensor constant(Number value, DType dtype);
/// The same values under a new handle, without history.
Tensor alias_of(const Tensor& tensor);

/// Unchecked.
Tensor make_sparse(Layout layout, const Shape& shape, SparseParts parts);

/// The first element, for host code to read. Refuses, in the name of `who`, a tensor that is not in host
/// memory and any read during a recording; `way_out` ends that message.
const std::byte* values_of(const char* who, const Tensor& tensor, const char* way_out = nullptr);
/// Refuses a storage that has escaped from a recording.
void require_values(const char* who, const Storage& storage);

}  // namespace spool::detail
