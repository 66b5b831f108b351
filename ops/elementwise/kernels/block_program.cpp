#include "ops/internal/kernels/block_program.hpp"

#include <algorithm>

#include "core/internal/parallel.hpp"
#include "ops/elementwise/kernels/stream.hpp"
#include "ops/internal/kernels/sizes.hpp"

namespace spool::kernels {
namespace {

/// A step's operands and its result stay in the first-level cache for the next step.
constexpr int64_t block_bytes = l1_share / 4;
/// Of a result that is streamed: memory is at its fastest when reads and writes take turns often.
constexpr int64_t streamed_block_bytes = 512;
/// Shorter runs are copied together, which costs less than a call for each.
constexpr int64_t least_run_used_in_place = 256;

bool has(uint32_t set, size_t member) { return (set >> member & 1) != 0; }
bool is_huge(const Walk& walk, int64_t count) { return count * walk.element_bytes() >= least_streamed_bytes; }

/// The huge results, but for those that overwrite an input, whose lines are cached anyway.
uint32_t streamed_results(const BlockProgram& program, const detail::Buffers& buffers, int64_t count) {
  const std::span inputs(buffers.inputs, program.input_count);
  uint32_t streamed = 0;
  for (size_t i = inputs.size(); i < program.operands.size(); ++i) {
    if (is_huge(program.operands[i], count) &&
        std::ranges::find(inputs, buffers.results[i - inputs.size()]) == inputs.end())
      streamed |= 1U << i;
  }
  return streamed;
}

}  // namespace

BlockSchedule::BlockSchedule(const BlockProgram& program, int64_t count) : count_(count), row_(count) {
  const bool has_inner_values = program.slot_count > program.operands.size();
  int64_t widest = has_inner_values ? 8 : 1;
  for (const Walk& walk : program.operands) widest = std::max(widest, walk.element_bytes());
  const bool streams =
      is_huge(program.operands.back(), count) && std::ranges::all_of(program.operands, &Walk::is_contiguous);
  block_ = std::min(count, (streams ? streamed_block_bytes : block_bytes) / std::min<int64_t>(widest, 4));

  // Runs and periods are all products of trailing sizes, so the shorter of two divides the longer.
  int64_t period = 1;
  for (size_t i = 0; i < program.operands.size(); ++i) {
    const Walk& walk = program.operands[i];
    if (i < program.input_count && !walk.is_contiguous() && walk.period() <= block_) {
      repeating_ |= 1U << i;
      period = std::max(period, walk.period());
    } else if (walk.is_contiguous() || walk.run_length() >= least_run_used_in_place) {
      in_place_ |= 1U << i;
      row_ = std::min(row_, walk.run_length());
    }
  }
  if (period > row_) {
    repeating_ = 0;
    period = 1;
  }
  block_ = std::min(row_, block_ / period * period);
  blocks_per_row_ = divide_up(row_, block_);
  slot_bytes_ = whole_lines(block_ * widest);
  scratch_per_worker_ = slot_bytes_ * static_cast<int64_t>(program.slot_count);
  workers_ = detail::workers_for(count * static_cast<int64_t>(program.steps.size() + 1) / 8);
}

void BlockSchedule::run(const BlockProgram& program, const detail::Buffers& buffers) const {
  detail::parallel_for(workers_, count_ / row_ * blocks_per_row_,
                       [&](int64_t begin, int64_t end, int worker) {
                         run_share(program, buffers, begin, end,
                                   static_cast<std::byte*>(buffers.scratch) + worker * scratch_per_worker_);
                       });
}

void BlockSchedule::run_share(const BlockProgram& program, const detail::Buffers& buffers,
                              int64_t first_block, int64_t end_block, std::byte* scratch) const {
  const size_t inputs = program.input_count;
  const auto operand = [&](size_t i) { return i < inputs ? buffers.inputs[i] : buffers.results[i - inputs]; };
  void* slots[max_block_slots];
  for (size_t i = 0; i < program.slot_count; ++i) {
    slots[i] = scratch + static_cast<int64_t>(i) * slot_bytes_;
    if (has(repeating_, i)) program.operands[i].gather(operand(i), 0, block_, slots[i]);
  }
  const uint32_t streamed = streamed_results(program, buffers, count_) & in_place_;
  int64_t begin =
      first_block == 0 ? 0 : first_block / blocks_per_row_ * row_ + first_block % blocks_per_row_ * block_;
  int64_t row_end = first_block == 0 ? row_ : (first_block / blocks_per_row_ + 1) * row_;
  for (int64_t block = first_block; block < end_block; ++block) {
    const int64_t length = std::min(block_, row_end - begin);
    for (size_t i = 0; i < program.operands.size(); ++i) {
      if (has(in_place_ & ~streamed, i)) {
        slots[i] = static_cast<std::byte*>(operand(i)) + program.operands[i].offset_of(begin);
      } else if (i < inputs && !has(repeating_, i)) {
        program.operands[i].gather(operand(i), begin, length, slots[i]);
      }
    }
    for (const BlockStep& step : program.steps) {
      const void* in[] = {slots[step.inputs[0]], slots[step.inputs[1]], slots[step.inputs[2]],
                          slots[step.inputs[3]]};
      step.function(slots[step.result], in, length, step.parameters);
    }
    for (size_t i = inputs; i < program.operands.size(); ++i) {
      const Walk& walk = program.operands[i];
      if (has(streamed, i)) {
        stream_bytes(static_cast<std::byte*>(operand(i)) + walk.offset_of(begin), slots[i],
                     length * walk.element_bytes());
      } else if (!has(in_place_, i)) {
        walk.scatter(operand(i), begin, length, slots[i]);
      }
    }
    begin += length;
    if (begin == row_end) row_end += row_;
  }
  if (streamed != 0) finish_streams();
}

}  // namespace spool::kernels
