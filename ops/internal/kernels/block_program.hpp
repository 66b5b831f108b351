// Runs elementwise functions over operands of any strides, a block at a time, so that what passes from one
// function to the next stays in the first-level cache. An eager op is a program of one step.
#pragma once
#include <span>

#include "core/internal/kernel.hpp"
#include "ops/internal/kernels/walk.hpp"

namespace spool::kernels {

inline constexpr size_t max_block_slots = 16;

/// Slots are numbered: the inputs, the results, then the values that live in scratch alone.
struct BlockStep {
  detail::BlockFn function = nullptr;
  double parameters[4] = {};
  uint8_t inputs[4] = {};
  uint8_t result = 0;
};

struct BlockProgram {
  /// The inputs' walks, then the results'.
  std::span<const Walk> operands;
  size_t input_count = 0;
  size_t slot_count = 0;
  std::span<const BlockStep> steps;
};

/// How a program goes through `count` elements.
class BlockSchedule {
 public:
  BlockSchedule(const BlockProgram& program, int64_t count);
  int64_t scratch_bytes() const { return workers_ * scratch_per_worker_; }
  void run(const BlockProgram& program, const detail::Buffers& buffers) const;

 private:
  void run_share(const BlockProgram& program, const detail::Buffers& buffers, int64_t first_block,
                 int64_t end_block, std::byte* scratch) const;

  int64_t count_;
  int64_t row_;  ///< No block crosses a multiple of this.
  int64_t block_;
  int64_t blocks_per_row_;
  int64_t slot_bytes_;
  int64_t scratch_per_worker_;
  int workers_;
  uint32_t in_place_ = 0;   ///< Operands whose part of each block is contiguous.
  uint32_t repeating_ = 0;  ///< Inputs that are the same in each block.
};

}  // namespace spool::kernels
