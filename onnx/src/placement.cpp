#include "onnx/src/placement.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>

#include <cfloat>

#include "core/internal/dtypes.hpp"
#include "core/internal/tensor_impl.hpp"
#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

/// A recording would take a copy of the handle for a variable of the step's closure, and guard it.
Tensor unguarded_handle(const Tensor& known) {
  const TensorImpl& self = impl(known);
  return TensorImpl::make(self.type, self.storage, self.offset);
}

/// A mask's lowest number must stay finite, since it is multiplied by 0.
Tensor saturated(const Tensor& x, DType dtype) {
  if (dtype == x.dtype() || dtype == DType::f64) return x.to(dtype);
  const double most = dtype == DType::f16 ? 65504 : dtype == DType::bf16 ? 0x1.FEp127 : FLT_MAX;
  const Tensor wide = x.to(DType::f64);
  return where(isinf(wide), wide, clamp(wide, -most, most)).to(dtype);
}

}  // namespace

void seal(const Tensor& tensor) {
  Storage& storage = *impl(tensor).storage;
  // Other threads may be reading one that is sealed already.
  if (!storage.constant) storage.constant = storage.read_only = true;
}

Tensor known_vector(const void* values, size_t count, DType from, DType to) {
  Tensor vector = allocate_host({static_cast<int64_t>(count)}, to);
  if (count > 0) convert(values, from, impl(vector).data(), to, static_cast<int64_t>(count));
  seal(vector);
  return vector;
}

Tensor Placement::placed(const Source& source) const {
  if (source.tensor == nullptr) return {};
  if (!source.is_known()) return *source.tensor;
  const DType in_file = impl(*source.tensor).type.dtype, dtype = dtype_for(in_file);
  if (dtype == in_file && device == Device::cpu) return unguarded_handle(*source.tensor);
  Tensor own;
  Tensor* copy = &own;
  {
    const OnHost on_host;
    const std::scoped_lock lock(converted->mutex);
    const bool lasts = source.origin == Origin::constant;
    if (lasts) copy = &converted->tensors[{source.tensor, dtype, device}];
    if (!copy->defined()) seal(*copy = saturated(*source.tensor, dtype).to(lasts ? device : Device::cpu));
  }
  return unguarded_handle(*copy).to(device);
}

void Placement::require_size(const Ints& shape) const {
  double count = 1;
  for (const int64_t size : shape) {
    if (size < 0) refuse("a size of {} is negative", size);
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (count > static_cast<double>(max_elements))
    refuse("shape {} is past the limit of {} elements (max_elements)", Shape(shape), max_elements);
  constexpr double most_in_trial = 1 << 22;
  if (is_trial && count > most_in_trial) throw TooLargeToFold();
}

}  // namespace spool::detail::onnx
