#include "tests/support/expect.hpp"

#include <spool/core/warnings.hpp>
#include <spool/format.hpp>

#include <cmath>
#include <cstring>

#include "core/internal/parallel.hpp"
#include "core/internal/tensor_impl.hpp"

namespace spool::test {

doctest::String toString(const Verdict& verdict) { return verdict ? "true" : verdict.complaint.c_str(); }

Verdict has_values(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  if (!actual.defined()) return {"the tensor is undefined"};
  const std::vector<double> values = actual.to_vector<double>();
  if (values.size() != expected.size())
    return {fmt::format("{} values, not {}", values.size(), expected.size())};
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == expected[i] || (std::isnan(values[i]) && std::isnan(expected[i]))) continue;
    if (std::isfinite(expected[i]) &&
        std::abs(values[i] - expected[i]) <= tolerance * (1 + std::abs(expected[i])))
      continue;
    return {fmt::format("element {} of {} is {}, not {}", i, actual.shape(), values[i], expected[i])};
  }
  return {};
}

Verdict is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual.defined() || !expected.defined()) return {"a tensor is undefined"};
  if (actual.shape() != expected.shape())
    return {fmt::format("shape {}, not {}", actual.shape(), expected.shape())};
  return has_values(actual, expected.to_vector<double>(), tolerance);
}

Verdict same_bits(const Tensor& actual, const Tensor& expected) {
  if (Verdict close = is_close(actual, expected, 0); !close) return close;
  if (actual.dtype() != expected.dtype())
    return {fmt::format("dtype {}, not {}", actual.dtype(), expected.dtype())};
  const auto dense = [](const Tensor& t) {
    return (t.is_sparse() ? t.detach().to_dense() : t.detach().contiguous()).to(Device::cpu);
  };
  const Tensor a = dense(actual);
  const Tensor b = dense(expected);
  const auto bytes = static_cast<size_t>(a.numel() * size_of(a.dtype()));
  if (bytes == 0 || std::memcmp(detail::impl(a).data(), detail::impl(b).data(), bytes) == 0) return {};
  return {"the values are equal, but not their bits"};
}

static Verdict holds_all(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) return {fmt::format("'{}' lacks '{}'", text, part)};
  }
  return {};
}

Verdict refuses(const std::function<void()>& action, const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const Error& error) {
    return holds_all(error.what(), parts);
  }
  return {"nothing was thrown"};
}

std::vector<std::string> warnings_of(const std::function<void()>& action) {
  std::vector<std::string> texts;
  set_warning_handler([&](std::string_view text) { texts.emplace_back(text); });
  const std::shared_ptr<void> reset(nullptr, [](void* /*nothing*/) { set_warning_handler({}); });
  action();
  return texts;
}

Verdict warns(const std::function<void()>& action, const std::vector<std::string>& parts) {
  const std::vector<std::string> texts = warnings_of(action);
  if (texts.size() != 1) return {fmt::format("{} warnings: {}", texts.size(), fmt::join(texts, "; "))};
  return holds_all(texts[0], parts);
}

Tensor floats(const std::vector<float>& values) { return tensor(values); }
Tensor floats(const std::vector<float>& values, const Shape& shape) { return tensor(values, shape); }
Tensor longs(const std::vector<int64_t>& values) { return tensor(values); }
Tensor longs(const std::vector<int64_t>& values, const Shape& shape) { return tensor(values, shape); }

ForcedWorkers::ForcedWorkers(int count) { detail::force_workers(count); }
ForcedWorkers::~ForcedWorkers() { detail::force_workers(0); }

}  // namespace spool::test
