// Between files and the plain structs. This header needs no protobuf.
#pragma once
#include "onnx/src/graph.hpp"

namespace spool::detail::onnx {

/// A file's messages, with the fields that the schema does not know, and without its stored tensors' values.
struct Messages;

struct ModelFile {
  Model model;
  std::shared_ptr<const Messages> messages;
  std::vector<Tensor> stored;  ///< By Initializer::place. Undefined where Spool has no such dtype.
};

/// Refuses a file that is cut or corrupt, and external data outside its folder.
ModelFile read_model(const std::string& path, int64_t max_elements);

/// A tensor that the file shares with another only because the two were equal.
struct Untied {
  std::string name;
  Tensor tensor;
  /// The nodes that read it, by their first output, and which input it is. If there is none, it takes the
  /// place of the Identity node whose output has its name.
  std::vector<std::pair<std::string, size_t>> readers = {};
};

/// Writes the messages again, with these values for the stored tensors, in the file's dtypes.
void rewrite_model(const std::string& path, const Messages& messages, const std::vector<Tensor>& stored,
                   const std::vector<Untied>& untied);

/// Writes a new file. Nodes whose own opset is 0 have `opset`, or in another domain 1. The tensors go to
/// `path` + ".data" if one message cannot hold them.
void write_model(const std::string& path, const Model& model, int64_t opset);

}  // namespace spool::detail::onnx
