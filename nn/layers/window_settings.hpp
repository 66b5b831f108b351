// How convolution and pooling layers print their settings: only those that differ from the default.
#pragma once
#include <spool/ops/size2d.hpp>

#include <string>

namespace spool::detail {

inline std::string size_text(Size2d size) {
  if (size == same_padding) return "same";
  const std::string height = std::to_string(size.height);
  return size.height == size.width ? height : "{" + height + ", " + std::to_string(size.width) + "}";
}

inline std::string setting_text(const char* name, Size2d value, Size2d usual) {
  return value == usual ? "" : std::string(", ") + name + "=" + size_text(value);
}

inline std::string flag_text(const char* name, bool value, bool usual) {
  return value == usual ? "" : std::string(", ") + name + (value ? "=true" : "=false");
}

}  // namespace spool::detail
