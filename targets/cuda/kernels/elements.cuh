// Arrays whose dtype and strides are known only at run time. All threads take the same branch, so that costs
// little, and one kernel serves every dtype.
#pragma once
#include "targets/cuda/kernels/launch.cuh"

namespace spool::detail::gpu {

struct Elements {
  /// These two take any dtype but f16 and bf16.
  template <class T>
  SPOOL_DEVICE T get(int64_t i) const {
    return dtype == DType::f32 ? static_cast<T>(at<float>(i)) : get_other<T>(*this, i);
  }
  template <class T>
  SPOOL_DEVICE void set(int64_t i, T value) const {
    if (dtype != DType::f32) return set_other(*this, i, value);
    at<float>(i) = static_cast<float>(value);
  }

  // Were they inlined, nvcc would copy each loop round them for every combination of dtypes.
  template <class T>
  SPOOL_NOT_INLINED SPOOL_DEVICE static T get_other(Elements x, int64_t i) {
    if (x.dtype == DType::i64) return static_cast<T>(x.at<int64_t>(i));
    if (x.dtype == DType::f64) return static_cast<T>(x.at<double>(i));
    if (x.dtype == DType::i32) return static_cast<T>(x.at<int32_t>(i));
    return x.dtype == DType::i8 ? static_cast<T>(x.at<int8_t>(i)) : static_cast<T>(x.at<uint8_t>(i));
  }
  template <class T>
  SPOOL_NOT_INLINED SPOOL_DEVICE static void set_other(Elements x, int64_t i, T value) {
    if (x.dtype == DType::f64) {
      x.at<double>(i) = static_cast<double>(value);
    } else if (x.dtype == DType::boolean) {
      x.at<bool>(i) = value != 0;
    } else if constexpr (std::is_floating_point_v<T>) {
      x.set_bits(i, static_cast<uint64_t>(formulas::to_integer_f64(value)));
    } else {
      x.set_bits(i, static_cast<uint64_t>(value));
    }
  }

  SPOOL_DEVICE uint64_t bits(int64_t i) const {
    return bytes == 4   ? at<uint32_t>(i)
           : bytes == 8 ? at<uint64_t>(i)
           : bytes == 2 ? at<uint16_t>(i)
                        : at<uint8_t>(i);
  }
  SPOOL_DEVICE void set_bits(int64_t i, uint64_t value) const {
    if (bytes == 4) at<uint32_t>(i) = static_cast<uint32_t>(value);
    if (bytes == 8) at<uint64_t>(i) = value;
    if (bytes == 2) at<uint16_t>(i) = static_cast<uint16_t>(value);
    if (bytes == 1) at<uint8_t>(i) = static_cast<uint8_t>(value);
  }

  /// -0 is zero, and NaN is not.
  SPOOL_DEVICE bool is_nonzero(int64_t i) const {
    return bits(i) << (is_floating(dtype) ? 65 - 8 * bytes : 0) != 0;
  }

  static constexpr uint64_t nan_order = ~uint64_t{0};
  /// Unsigned numbers in the order of the values, with NaN last.
  SPOOL_DEVICE uint64_t order(int64_t i) const {
    constexpr uint64_t sign = uint64_t{1} << 63;
    if (!is_floating(dtype)) return static_cast<uint64_t>(get<int64_t>(i)) ^ sign;
    const double value = get<double>(i) + 0.0;  // -0 becomes 0
    uint64_t pattern = 0;
    memcpy(&pattern, &value, sizeof(pattern));
    return isnan(value) ? nan_order : value < 0 ? ~pattern : pattern | sign;
  }

  template <class T>
  SPOOL_DEVICE T& at(int64_t i) const {
    return static_cast<T*>(data)[i];
  }

  void* data = nullptr;
  DType dtype = DType::f32;
  int bytes = 4;
};

inline Elements elements_at(const void* data, DType dtype) {
  return {const_cast<void*>(data), dtype, static_cast<int>(size_of(dtype))};
}
inline Elements input_of(const Job& job, size_t i) {
  return job.call.has(i) ? elements_at(job.input(i), job.call.in(i).dtype) : Elements{};
}
inline Elements result_of(const Job& job, size_t i = 0) {
  return elements_at(job.result(i), job.call.out(i).dtype);
}

/// i32 or i64.
struct Indices {
  Indices() = default;
  Indices(const Job& job, size_t i)
      : data(job.input(i)), wide(job.call.has(i) && job.call.in(i).dtype == DType::i64) {}
  SPOOL_DEVICE int64_t operator[](int64_t i) const {
    return wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }
  const void* data = nullptr;
  bool wide = false;
};

/// From a row-major position in one shape to the offsets of several operands.
template <int most_operands>
class WalkOf {
 public:
  struct Offsets {
    int64_t of[most_operands];
  };

  WalkOf(const Shape& shape, const std::vector<Shape>& strides) {
    for (int64_t dim = shape.rank() - 1; dim >= 0; --dim) {
      if (shape[dim] == 1) continue;
      Offsets step{};
      int64_t* next = step.of;
      for (const Shape& each : strides) *next++ = each[dim];
      bool continues = rank_ > 0;
      for (int i = 0; continues && i < most_operands; ++i)
        continues = step.of[i] == steps_[rank_ - 1].of[i] * sizes_[rank_ - 1];
      if (continues) {
        sizes_[rank_ - 1] *= shape[dim];
      } else {
        sizes_[rank_] = shape[dim];
        steps_[rank_++] = step;
      }
    }
  }

  /// Whether one stride walks all dims, which is then stride().
  bool is_flat() const { return rank_ <= 1; }
  int64_t stride() const { return steps_[0].of[0]; }

  // Unrolled, since arrays that are indexed at run time would be copied to each thread's slow local memory.
  SPOOL_DEVICE Offsets operator()(int64_t position) const {
    Offsets offsets{};
    SPOOL_UNROLL
    for (int dim = 0; dim < Shape::max_rank; ++dim) {
      const bool last = dim + 1 >= rank_;
      const int64_t rest = last ? 0 : position / sizes_[dim];
      SPOOL_UNROLL
      for (int i = 0; i < most_operands; ++i)
        offsets.of[i] += (position - rest * sizes_[dim]) * steps_[dim].of[i];
      if (last) break;
      position = rest;
    }
    return offsets;
  }

 private:
  int rank_ = 0;
  int64_t sizes_[Shape::max_rank] = {};  ///< Innermost first.
  Offsets steps_[Shape::max_rank] = {};
};
using Walk = WalkOf<4>;

/// The lines of an array [outer, size, inner], which run along its middle dim.
struct Lines {
  explicit Lines(const AroundDim& extent)
      : count(extent.outer * extent.inner), size(extent.size), inner(extent.inner) {}
  Lines(const Shape& shape, int64_t dim) : Lines(AroundDim(shape.empty() ? Shape{1} : shape, dim)) {}
  SPOOL_DEVICE int64_t at(int64_t line, int64_t i) const {
    return inner == 1 ? line * size + i : (line / inner * size + i) * inner + line % inner;
  }
  int width() const { return team_width(count, size, inner == 1); }

  int64_t count;
  int64_t size;
  int64_t inner;
};

// In pointwise.cu.

struct Strided {
  const void* data;
  Operand type;
};
/// An elementwise op on slots, which are numbered as in a Chain.
struct MapStep {
  const Op* op;
  Parameters parameters;
  std::array<uint8_t, 4> inputs;
  uint8_t result;
};
/// One launch for all steps. `operands` are the inputs, then the results. Several steps are computed in f32.
void map_elements(const LaunchMode& mode, const std::vector<Strided>& operands, size_t input_count,
                  const std::vector<MapStep>& steps);
void fill_with(const LaunchMode& mode, const Elements& elements, int64_t count, uint64_t bits = 0);

}  // namespace spool::detail::gpu
