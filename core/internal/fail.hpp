// Errors that name the op or file, the rule and the values.
#pragma once
#include <spool/format.hpp>

#include <string_view>

namespace spool::detail {

[[noreturn]] void throw_error(std::string_view who, fmt::string_view rule, fmt::format_args values);

template <class FormatString>
fmt::string_view text_of(const FormatString& rule) {
#if FMT_VERSION >= 100000
  return rule.get();
#else
  return rule;
#endif
}

/// Throws "who: rule". Shapes, dtypes and devices can be among the values.
template <class... Values>
[[noreturn]] void fail(std::string_view who, fmt::format_string<const Values&...> rule,
                       const Values&... values) {
  throw_error(who, text_of(rule), fmt::make_format_args(values...));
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
