// Finds, while a step is recorded, the inputs whose length may change without a new recording: the stored
// entries of a sparse tensor, and a list of ids. That holds as long as only ops with `any_length` see such an
// input or what follows its length, and host code never asks for that length.
#pragma once
#include <optional>

#include "compiler/internal/graph.hpp"

namespace spool::detail {

class LengthTracker {
 public:
  /// The buffers share one length. A dense input stays flexible only if more than elementwise ops need that,
  /// since flexible values are not fused.
  void add_input(std::initializer_list<BufferId> buffers, bool dense);
  /// Whether the buffer's length follows that of an input that may still change.
  bool follows(BufferId buffer) const { return roots_of(buffer) != 0; }
  void fix(BufferId buffer) { fixed_ |= roots_of(buffer); }
  /// `fresh` has a bit for each result that this instruction is the first to write.
  void note(const Frame& graph, const Instruction& instruction, uint32_t fresh);
  /// Sets Buffer::flexible.
  void finish(Frame& graph);

 private:
  /// A set of inputs.
  using Roots = uint64_t;

  Roots roots_of(BufferId buffer) const { return buffer < roots_.size() ? roots_[buffer] & ~fixed_ : 0; }
  void add_roots(BufferId buffer, Roots roots);
  /// A bit for each result whose shape follows the root; nothing if the op refuses other lengths.
  std::optional<uint32_t> probe(const Instruction& instruction, Roots root, bool with_equal_lengths) const;

  std::vector<Roots> roots_;
  Roots next_root_ = 1;
  Roots fixed_ = 0;
  Roots worthwhile_ = 0;
};

}  // namespace spool::detail
