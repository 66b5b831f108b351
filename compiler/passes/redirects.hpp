// Sends the readers of a dropped instruction's result to other memory with the same values.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

class Redirects {
 public:
  explicit Redirects(const Graph& graph) : targets_(graph.buffers.size()) {}

  /// From now on, `buffer` starts where `target` does.
  void add(BufferId buffer, const Value& target) { targets_[buffer] = {target.buffer, target.offset}; }

  void apply(std::vector<Value>& values) const {
    for (Value& value : values) {
      if (!value.present() || targets_[value.buffer].buffer == no_buffer) continue;
      value.offset += targets_[value.buffer].offset;
      value.buffer = targets_[value.buffer].buffer;
    }
  }

 private:
  struct Target {
    BufferId buffer = no_buffer;
    int64_t offset = 0;
  };
  std::vector<Target> targets_;
};

}  // namespace spool::detail
