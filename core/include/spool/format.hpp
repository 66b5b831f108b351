// Opt-in: tensors, shapes, dtypes and devices as arguments of fmt::format.
#pragma once
#include <fmt/format.h>

#include <spool/core/tensor.hpp>

namespace spool::detail {
struct TextFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    if constexpr (std::is_enum_v<T>) {
      return write(name_of(value), context.out());
    } else {
      return write(spool::to_string(value), context.out());
    }
  }
  /// Not fmt::format_to, with which fmt 9 compiles all its number formatting again in each file.
  static fmt::appender write(std::string_view text, fmt::appender out) {
    for (const char letter : text) *out++ = letter;
    return out;
  }
};
}  // namespace spool::detail

template <>
struct fmt::formatter<spool::Tensor> : spool::detail::TextFormatter {};
template <>
struct fmt::formatter<spool::Shape> : spool::detail::TextFormatter {};
template <>
struct fmt::formatter<spool::DimList> : spool::detail::TextFormatter {};
template <>
struct fmt::formatter<spool::DType> : spool::detail::TextFormatter {};
template <>
struct fmt::formatter<spool::Device> : spool::detail::TextFormatter {};
