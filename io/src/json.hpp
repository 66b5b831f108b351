// All the JSON that the library reads and writes. One file holds it, because the parser is slow to compile.
#pragma once
#include <spool/io/tensor_files.hpp>

#include <string_view>

namespace spool::detail {

/// One tensor of a safetensors header, as the file states it.
struct HeaderEntry {
  std::string name;
  std::string dtype;
  std::vector<uint64_t> shape;
  std::vector<uint64_t> offsets;  ///< Begin and end, counted from the end of the header.
};

struct SafetensorsHeader {
  std::vector<HeaderEntry> entries;
  io::Metadata metadata;
};

/// Checks the structure, but not what the values mean.
SafetensorsHeader parse_safetensors_header(const std::string& path, std::string_view json);
std::string to_json(const std::string& path, const SafetensorsHeader& header);

}  // namespace spool::detail
