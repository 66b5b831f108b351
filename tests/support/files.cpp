#include "tests/support/files.hpp"

#include <dirent.h>

#include <algorithm>
#include <fstream>
#include <iterator>

namespace spool::test {

std::string read_bytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<std::string> files_in(const std::string& folder) {
  std::vector<std::string> names;
  DIR* listing = opendir(folder.c_str());
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(listing);
  std::sort(names.begin(), names.end());
  return names;
}

ScratchFile::ScratchFile(const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

}  // namespace spool::test
