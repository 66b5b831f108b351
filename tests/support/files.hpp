// What the tests of the file formats share.
#pragma once
#include <string>
#include <vector>

#include "tests/support/paths.hpp"

namespace spool::test {

std::string read_bytes(const std::string& path);
std::vector<std::string> files_in(const std::string& folder);

/// A file with the given contents, which is removed at the end of the scope.
struct ScratchFile {
  explicit ScratchFile(const std::string& bytes);
  ScratchFolder folder;
  std::string path = folder / "sample";
};

/// The bytes of little-endian values.
template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

}  // namespace spool::test
