// New tensors with regular values.
#pragma once
#include <spool/core/from_memory.hpp>

namespace spool {

/// A new tensor of 0.
Tensor zeros(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu);
/// A new tensor of 1.
Tensor ones(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu);
/// A new tensor of one value.
Tensor full(const Shape& shape, Number value, DType dtype = DType::f32, Device device = Device::cpu);

/// Dense, with the shape, dtype and device of `like`.
Tensor zeros_like(const Tensor& like);
/// Ones, with the shape, dtype and device of `x`.
Tensor ones_like(const Tensor& like);
/// One value, with the shape, dtype and device of `x`.
Tensor full_like(const Tensor& like, Number value);

/// Up to `end` but without it: i64 if all the numbers are integers, else f32.
Tensor arange(Number end);
Tensor arange(Number start, Number end, Number step = 1);
/// The same in a given dtype.
Tensor arange(Number end, DType dtype, Device device = Device::cpu);
Tensor arange(Number start, Number end, DType dtype, Device device = Device::cpu);
Tensor arange(Number start, Number end, Number step, DType dtype, Device device = Device::cpu);
/// `steps` evenly spaced values, both ends included.
Tensor linspace(double start, double end, int64_t steps, DType dtype = DType::f32,
                Device device = Device::cpu);
/// The identity matrix.
Tensor eye(int64_t size, DType dtype = DType::f32, Device device = Device::cpu);

}  // namespace spool
