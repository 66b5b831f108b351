#include "tests/support/files.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>

#include "core/internal/paths.hpp"

namespace spool::test {

std::string read_bytes(const std::string& path) {
  std::ifstream file(detail::system_path(path), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<std::string> files_in(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(detail::system_path(folder)))
    names.push_back(detail::name_of(entry.path().filename()));
  std::sort(names.begin(), names.end());
  return names;
}

ScratchFile::ScratchFile(const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

}  // namespace spool::test
