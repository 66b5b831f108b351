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
      return fmt::format_to(context.out(), "{}", name_of(value));
    } else {
      return fmt::format_to(context.out(), "{}", spool::to_string(value));
    }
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
