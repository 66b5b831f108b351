// Who reads and who writes each buffer: what a pass asks before it moves or merges instructions.
#pragma once
#include <optional>

#include "compiler/internal/graph.hpp"

namespace spool::detail {

/// A snapshot, by index into Graph::code. It does not follow later changes.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// Ascending, each instruction once.
  std::span<const size_t> readers(BufferId buffer) const { return readers_.of(buffer); }
  std::span<const size_t> writers(BufferId buffer) const { return writers_.of(buffer); }
  bool is_output(BufferId buffer) const { return is_output_[buffer]; }

  /// The instruction that made a temporary of fixed size, if no other writes to it.
  std::optional<size_t> producer(BufferId buffer) const;
  /// The only reader of such a temporary, if it is no output either: the two can merge, and the buffer go.
  std::optional<size_t> sole_consumer(BufferId buffer) const;

  /// Whether an instruction strictly between `after` and `before` does so.
  bool written_between(BufferId buffer, size_t after, size_t before) const;
  bool read_between(BufferId buffer, size_t after, size_t before) const;
  /// Whether instruction `from` could run just before or after `to`, judging by those in between.
  bool can_move(size_t from, size_t to) const;

 private:
  /// The lists of all buffers in one array: a list apiece would make a large graph's planning wait on malloc.
  class Places {
   public:
    Places(const Graph& graph, std::vector<Value> Instruction::*operands);
    std::span<const size_t> of(BufferId buffer) const {
      return {places_.data() + starts_[buffer], places_.data() + starts_[buffer + 1]};
    }

   private:
    std::vector<size_t> starts_;
    std::vector<size_t> places_;
  };
  const Graph& graph_;
  Places readers_;
  Places writers_;
  std::vector<bool> is_output_;
  std::vector<size_t> checks_;
  std::vector<size_t> effects_;
};

}  // namespace spool::detail
