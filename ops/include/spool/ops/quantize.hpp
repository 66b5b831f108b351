// Real values as int8 codes. Every result here is the same on every processor.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// The code of `x` is `clamp(round_half_to_even(x / scale) + zero_point, min, max)`, computed in f32. NaN
/// counts as 0.
struct Quantization {
  double scale = 1;        ///< The distance between neighbouring codes.
  int64_t zero_point = 0;  ///< The code of 0.
  int64_t min = -128;      ///< The least code.
  int64_t max = 127;       ///< The greatest code.
  /// Compares all fields.
  bool operator==(const Quantization&) const = default;
};

/// i8 codes that stand for `(code - zero_point) * scale`.
class QTensor {
 public:
  QTensor() = default;
  /// Shares the codes.
  QTensor(const Tensor& codes, const Quantization& quantization);

  /// The integers.
  const Tensor& codes() const { return codes_; }
  /// What they stand for.
  const Quantization& quantization() const { return quantization_; }
  /// That of the codes.
  Shape shape() const { return codes_.shape(); }

 private:
  Tensor codes_;
  Quantization quantization_;
};

/// Rounds to the nearest codes, with ties to even.
QTensor quantize(const Tensor& x, const Quantization& quantization);
/// f32.
Tensor dequantize(const QTensor& q);
/// `dequantize(quantize(x))` in x's dtype. The gradient passes unchanged, except where the code was clamped.
Tensor fake_quantize(const Tensor& x, const Quantization& quantization);
/// The same with tensors that broadcast to `x`, and so may differ by channel or change between the calls of a
/// compiled step. They get no gradient, and their values are not checked.
Tensor fake_quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, int64_t min = -128,
                     int64_t max = 127);

/// Each equals `quantize(f(dequantize(q)), out)` exactly.
QTensor relu(const QTensor& q, const Quantization& out);
QTensor leaky_relu(const QTensor& q, double slope, const Quantization& out);
QTensor prelu(const QTensor& q, const Tensor& slopes, const Quantization& out);
QTensor relu6(const QTensor& q, double low, double high, const Quantization& out);

}  // namespace spool
