// Assertions about tensors and errors.
#pragma once
#include <doctest/doctest.h>

#include <spool/core/from_memory.hpp>

#include <functional>
#include <string>
#include <vector>

namespace spool::test {

/// The outcome of a comparison, which says what differs: `CHECK(has_values(y, {0, 3}))`.
struct Verdict {
  explicit operator bool() const { return complaint.empty(); }
  std::string complaint;
};
doctest::String toString(const Verdict& verdict);  // NOLINT(readability-identifier-naming): doctest's hook

/// Within `tolerance * (1 + |expected|)`, in row-major order. NaN equals NaN.
Verdict has_values(const Tensor& actual, const std::vector<double>& expected, double tolerance = 0);
/// The same, and the shapes are equal.
Verdict is_close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);
/// Equal in shape, dtype and every bit.
Verdict same_bits(const Tensor& actual, const Tensor& expected);
/// `action` throws a spool::Error whose message holds all of `parts`.
Verdict refuses(const std::function<void()>& action, const std::vector<std::string>& parts);

/// All that `action` warns of, whatever was reported before.
std::vector<std::string> warnings_of(const std::function<void()>& action);
/// `action` gives one warning, which holds all of `parts`.
Verdict warns(const std::function<void()>& action, const std::vector<std::string>& parts);

/// f32 values: one dim, unless a shape is given.
Tensor floats(const std::vector<float>& values);
Tensor floats(const std::vector<float>& values, const Shape& shape);
/// i64 values.
Tensor longs(const std::vector<int64_t>& values);
Tensor longs(const std::vector<int64_t>& values, const Shape& shape);

/// While one lives, every kernel splits its work `count` ways, however small it is.
struct ForcedWorkers {
  explicit ForcedWorkers(int count);
  ~ForcedWorkers();
  ForcedWorkers(const ForcedWorkers&) = delete;
  ForcedWorkers& operator=(const ForcedWorkers&) = delete;
};

}  // namespace spool::test
