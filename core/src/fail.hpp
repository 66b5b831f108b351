// Errors that name the op or file, the rule and the values.
#pragma once
#include <spool/format.hpp>

#include <string_view>

namespace spool::detail {

[[noreturn]] void throw_error(std::string_view who, fmt::string_view rule, fmt::format_args values);

/// Throws "who: rule". Shapes, dtypes and devices can be among the values.
template <class... Values>
[[noreturn]] void fail(std::string_view who, fmt::format_string<const Values&...> rule,
                       const Values&... values) {
#if FMT_VERSION >= 100000
  throw_error(who, rule.get(), fmt::make_format_args(values...));
#else
  throw_error(who, rule, fmt::make_format_args(values...));
#endif
}

/// `dim` counted from the start. As in PyTorch, a scalar takes 0 and -1.
inline int64_t wrap_dim(const char* who, int64_t dim, int64_t rank) {
  const int64_t dims = rank > 0 ? rank : 1;
  if (dim < -dims || dim >= dims) fail(who, "dim {} is out of range for rank {}", dim, rank);
  return dim < 0 ? dim + dims : dim;
}

inline void require_floating(const char* who, DType dtype) {
  if (!is_floating(dtype)) fail(who, "needs a floating dtype, got {}", dtype);
}

}  // namespace spool::detail
