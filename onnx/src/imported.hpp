// All of a loaded model that never changes, and which its copies and clones share.
#pragma once
#include "onnx/src/passes.hpp"
#include "onnx/src/program.hpp"

namespace spool::detail::onnx {

/// A parameter or a buffer.
struct Member {
  std::string name;
  Role role;
  DType dtype;  ///< In the file.
  size_t place;
};

struct Imported {
  std::string path;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool any_batch = false;
  Names values;
  std::vector<Member> members;
  StateDict constants;
  std::unique_ptr<Program> program;

  std::shared_ptr<const Messages> messages;
  std::vector<Tensor> stored;  ///< Undefined in the places of the members.
  std::vector<Copy> copies;
};

}  // namespace spool::detail::onnx
