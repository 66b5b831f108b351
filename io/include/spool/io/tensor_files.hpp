// Tensors in binary files. A dtype that Spool lacks is widened if that loses nothing, and else refused.
// Every save is atomic: if it fails or is killed, an earlier file of that name stays whole.
#pragma once
#include <spool/core/tensor.hpp>

#include <map>
#include <string>

namespace spool::io {

/// The texts that a safetensors file holds beside its tensors.
using Metadata = std::map<std::string, std::string>;

/// All tensors of the file, by name.
std::map<std::string, Tensor> load_safetensors(const std::string& path);
/// Reads only the file's header.
Metadata load_safetensors_metadata(const std::string& path);
/// Replaces the file only once the new one is whole.
void save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                      const Metadata& metadata = {});

/// The result is row-major, whatever the file's order.
Tensor load_npy(const std::string& path);
/// NumPy has no bf16, so that is written as f32.
void save_npy(const std::string& path, const Tensor& tensor);

/// MNIST's format, gzipped or not. Images come as u8 [count, rows, columns], and labels as u8 [count].
Tensor load_idx(const std::string& path);

}  // namespace spool::io
