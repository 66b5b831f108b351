// Spool's file names are UTF-8. On Windows, std::filesystem takes a plain string in the user's code page.
#pragma once
#include <filesystem>
#include <string>
#include <string_view>

namespace spool::detail {

inline std::filesystem::path system_path(std::string_view name) {
  return std::u8string(name.begin(), name.end());
}

inline std::string name_of(const std::filesystem::path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

/// Unlike canonical(), this follows a link to a file that is yet to be made.
inline std::filesystem::path follow_links(std::filesystem::path path) {
  for (std::error_code is_no_link;;) {
    const std::filesystem::path target = std::filesystem::read_symlink(path, is_no_link);
    if (is_no_link) return path;
    path = path.parent_path() / target;
  }
}

}  // namespace spool::detail
