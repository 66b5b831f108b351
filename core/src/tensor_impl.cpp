#include "core/internal/tensor_impl.hpp"

#include <cmath>

#include "core/internal/context.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/node.hpp"

namespace spool::detail {

TensorImpl::TensorImpl(const Operand& operand) : type(operand) {}
TensorImpl::~TensorImpl() = default;

Tensor TensorImpl::make(const Operand& operand, Ref<Storage> storage, int64_t offset) {
  auto* made = new TensorImpl(operand);
  made->history_version = storage->history_version;
  made->storage = std::move(storage);
  made->offset = offset;
  if (detail::recording()) made->recording = context.recorder->serial;
  Tensor tensor;
  tensor.impl_ = made;
  return tensor;
}

Tensor empty(const Shape& shape, DType dtype, Device device) {
  const Operand type(shape, dtype);
  const int64_t bytes = type.span_bytes();
  return TensorImpl::make(
      type, recording() ? context.recorder->placeholder(bytes, device) : Storage::allocate(bytes, device));
}

Tensor allocate_host(const Shape& shape, DType dtype) {
  const Operand type(shape, dtype);
  return TensorImpl::make(type, Storage::allocate(type.span_bytes(), Device::cpu));
}

Tensor fresh_on_each_replay(const Tensor& filled) {
  if (!recording()) return filled;
  impl(filled).storage->constant = true;
  return filled.clone();
}

Tensor constant(Number value, DType dtype) {
  Tensor tensor = allocate_host({}, dtype);
  Storage& storage = *impl(tensor).storage;
  const double real = value.real();
  const int64_t integer = value.integer();
  if (recording() && std::isinf(real)) context.recorder->has_infinities = true;
  if (value.dtype() == DType::f64) {
    convert(&real, DType::f64, storage.data, dtype, 1);
  } else {
    convert(&integer, DType::i64, storage.data, dtype, 1);
  }
  storage.read_only = storage.constant = true;
  return tensor;
}

Tensor alias_of(const Tensor& tensor) {
  if (recording()) context.recorder->uses(tensor);
  const TensorImpl& source = impl(tensor);
  Tensor alias = TensorImpl::make(source.type, source.storage, source.offset);
  TensorImpl& made = impl(alias);
  made.is_number = source.is_number;
  made.watched = source.watched;
  if (source.layout != Layout::strided) {
    made.layout = source.layout;
    made.parts = source.parts;
  }
  return alias;
}

Tensor make_sparse(Layout layout, const Shape& shape, SparseParts parts) {
  const TensorImpl& values = impl(parts.values);
  Tensor tensor = TensorImpl::make(Operand(shape, values.type.dtype), values.storage, values.offset);
  impl(tensor).layout = layout;
  impl(tensor).parts = std::move(parts);
  return tensor;
}

const std::byte* values_of(const char* who, const Tensor& tensor, const char* way_out) {
  context.values_were_read = true;
  if (recording()) {
    fail(who, "cannot read a tensor's values while a step is recorded; {}",
         way_out != nullptr ? way_out
                            : "return the tensor from the step and read it outside, or choose with where()");
  }
  if (tensor.device() != Device::cpu)
    fail(who, "the tensor is on {}; move it with to(Device::cpu)", tensor.device());
  require_values(who, *impl(tensor).storage);
  return impl(tensor).data();
}

void require_values(const char* who, const Storage& storage) {
  if (storage.kind != Storage::Kind::recorded ||
      (recording() && storage.recording == context.recorder->serial))
    return;
  fail(who,
       "this tensor was made while a step was recorded, and holds no values; return it from the step, or "
       "copy_() it "
       "into a tensor that was made outside");
}

}  // namespace spool::detail
