#include <spool/core/tensor.hpp>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/warn.hpp"

namespace spool {

using namespace detail;

namespace {

TensorImpl& checked(const char* who, const Tensor& tensor) {
  require_defined(who, tensor);
  return impl(tensor);
}

/// A plan that host code made from a length holds for that length alone.
const Operand& sizes(const char* who, const Tensor& tensor) {
  const TensorImpl& self = checked(who, tensor);
  if (self.watched && recording()) context.recorder->reads_length(tensor);
  return self.type;
}

}  // namespace

Shape Tensor::shape() const { return sizes("shape", *this).shape; }
Shape Tensor::strides() const { return sizes("strides", *this).strides; }
int64_t Tensor::numel() const { return sizes("numel", *this).numel; }
int64_t Tensor::dim() const { return checked("dim", *this).type.rank(); }
DType Tensor::dtype() const { return checked("dtype", *this).type.dtype; }
Device Tensor::device() const { return checked("device", *this).storage->device; }
bool Tensor::is_sparse() const { return checked("is_sparse", *this).layout != Layout::strided; }
bool Tensor::is_contiguous() const { return !is_sparse() && impl(*this).type.contiguous; }
bool Tensor::is_leaf() const { return !checked("is_leaf", *this).node; }

int64_t Tensor::size(int64_t dim) const {
  const Shape& shape = sizes("size", *this).shape;
  if (dim < -shape.rank() || dim >= shape.rank())
    fail("size", "dim {} is out of range for shape {}", dim, shape);
  return shape[dim < 0 ? dim + shape.rank() : dim];
}

Tensor Tensor::detach() const {
  require_defined("detach", *this);
  return alias_of(*this);
}

void Tensor::read(const char* who, void* out, size_t count, DType dtype) const {
  const Operand& type = checked(who, *this).type;
  if (recording()) values_of(who, *this);
  if (static_cast<size_t>(type.numel) != count) {
    fail(who, "shape {} has {} elements, not {}", type.shape, type.numel, count);
  }
  const bool ready = is_contiguous() && device() == Device::cpu;
  const Tensor copy =
      ready ? Tensor() : (is_sparse() ? detach().to_dense() : detach().contiguous()).to(Device::cpu);
  convert(values_of(who, ready ? *this : copy), type.dtype, out, dtype, type.numel);
}

void* Tensor::checked_data(DType dtype, bool writable) const {
  const TensorImpl& self = checked("data", *this);
  if (is_sparse()) fail("data", "the tensor is sparse; call to_dense() first");
  if (self.type.dtype != dtype) fail("data", "the tensor holds {}, not {}", self.type.dtype, dtype);
  if (!self.type.contiguous) {
    fail("data", "shape {} with strides {} is not contiguous; call contiguous() first", self.type.shape,
         self.type.strides);
  }
  values_of("data", *this);
  if (writable && self.storage->read_only) fail("data", "the tensor is read-only; ask for data<const T>()");
  return self.data();
}

bool Tensor::requires_grad() const {
  const TensorImpl& self = checked("requires_grad", *this);
  if (recording()) context.recorder->accesses_requires_grad(*this, false);
  return self.requires_grad;
}

Tensor Tensor::requires_grad_(bool on) const {
  TensorImpl& self = checked("requires_grad_", *this);
  if (on) require_floating("requires_grad_", self.type.dtype);
  if (!on && self.node)
    fail("requires_grad_", "the result of {} is no leaf; use detach()", self.node->op.name);
  if (recording()) context.recorder->accesses_requires_grad(*this, true);
  self.requires_grad = on;
  return *this;
}

Tensor Tensor::grad() const {
  const TensorImpl& self = checked("grad", *this);
  if (recording()) context.recorder->accesses_grad(*this, false);
  if (self.grad_dropped) {
    warn("grad",
         "a compiled step dropped the gradient of this tensor, of shape {}, once its optimizer had used it; "
         "give that step keep_grads, or call zero_grad() first",
         self.type.shape);
  }
  return self.grad;
}

void Tensor::set_grad(const Tensor& gradient) const {
  TensorImpl& self = checked("set_grad", *this);
  if (gradient.defined()) {
    const TensorImpl& given = impl(gradient);
    if (given.type.shape != self.type.shape || given.type.dtype != self.type.dtype ||
        gradient.device() != device()) {
      fail("set_grad", "the tensor is {} {} on {}, the gradient {} {} on {}", self.type.dtype,
           self.type.shape, device(), given.type.dtype, given.type.shape, gradient.device());
    }
    if (is_same(gradient)) fail("set_grad", "a tensor cannot be its own gradient; clone() it");
  }
  if (recording()) context.recorder->accesses_grad(*this, true);
  self.grad = gradient;
  self.grad_dropped = false;
}

}  // namespace spool
