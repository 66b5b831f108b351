#pragma once
#include <spool/io/tensor_files.hpp>

namespace spool::detail {

struct SafetensorsFile {
  std::map<std::string, Tensor> tensors;
  io::Metadata metadata;
};

/// Both from one opening of the file, so they agree even if it is replaced meanwhile.
SafetensorsFile read_safetensors(const std::string& path);

}  // namespace spool::detail
