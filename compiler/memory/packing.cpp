#include "compiler/memory/packing.hpp"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <span>

namespace spool::detail {
namespace {

/// Placing blocks against each other takes quadratic time, so only the largest get that care.
constexpr size_t most_placed_with_care = 400;
constexpr int most_attempts = 12;

/// Gives each block, in order, the lowest offset at which it fits.
int64_t place_in_order(std::span<ArenaBlock*> order) {
  std::vector<const ArenaBlock*> by_offset;
  int64_t top = 0;
  for (ArenaBlock* block : order) {
    block->offset = 0;
    for (const ArenaBlock* placed : by_offset) {
      if (placed->last < block->first || block->last < placed->first) continue;
      if (block->offset + block->bytes <= placed->offset) break;
      block->offset = std::max(block->offset, placed->offset + placed->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, block->offset, {}, &ArenaBlock::offset), block);
    top = std::max(top, block->offset + block->bytes);
  }
  return top;
}

/// Starts with the largest first, and then lets whichever block ends up on top go first.
int64_t place_with_care(std::span<ArenaBlock*> order, int64_t good_enough) {
  std::vector<ArenaBlock*> best(order.begin(), order.end());
  int64_t best_top = place_in_order(order);
  int64_t top = best_top;
  for (int attempt = 1; attempt < most_attempts && best_top > good_enough; ++attempt) {
    const auto highest =
        std::ranges::find(order, top, [](const ArenaBlock* block) { return block->offset + block->bytes; });
    std::rotate(order.begin(), highest, highest + 1);
    top = place_in_order(order);
    if (top < best_top) best.assign(order.begin(), order.end());
    best_top = std::min(best_top, top);
  }
  return top == best_top ? top : place_in_order(best);
}

/// A best-fit allocator whose neighbouring gaps merge.
class Gaps {
 public:
  explicit Gaps(int64_t floor) : top(floor) {}

  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      top += bytes;
      return top - bytes;
    }
    const auto [size, offset] = *fit;
    remove(offset, size);
    if (size > bytes) add(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto above = by_offset_.find(offset + bytes); above != by_offset_.end()) {
      bytes += above->second;
      remove(above->first, above->second);
    }
    if (auto below = by_offset_.lower_bound(offset);
        below != by_offset_.begin() && (--below)->first + below->second == offset) {
      offset = below->first;
      bytes += below->second;
      remove(below->first, below->second);
    }
    add(offset, bytes);
  }

  int64_t top;

 private:
  void add(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void remove(int64_t offset, int64_t bytes) {
    by_offset_.erase(offset);
    by_size_.erase({bytes, offset});
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

int64_t place_in_time_order(std::span<ArenaBlock*> blocks, int64_t floor) {
  std::ranges::stable_sort(blocks, {}, &ArenaBlock::first);
  const auto dies_later = [](const ArenaBlock* a, const ArenaBlock* b) { return a->last > b->last; };
  std::priority_queue<const ArenaBlock*, std::vector<const ArenaBlock*>, decltype(dies_later)> alive;
  Gaps gaps(floor);
  for (ArenaBlock* block : blocks) {
    for (; !alive.empty() && alive.top()->last < block->first; alive.pop())
      gaps.give_back(alive.top()->offset, alive.top()->bytes);
    block->offset = gaps.take(block->bytes);
    alive.push(block);
  }
  return gaps.top;
}

}  // namespace

int64_t peak_live_bytes(const std::vector<ArenaBlock>& blocks) {
  std::vector<int64_t> changes;
  for (const ArenaBlock& block : blocks) {
    if (changes.size() < block.last + 2) changes.resize(block.last + 2);
    changes[block.first] += block.bytes;
    changes[block.last + 1] -= block.bytes;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const int64_t change : changes) peak = std::max(peak, live += change);
  return peak;
}

int64_t pack(std::vector<ArenaBlock>& blocks) {
  std::vector<ArenaBlock*> by_size;
  for (ArenaBlock& block : blocks) {
    if (block.bytes > 0) by_size.push_back(&block);
  }
  std::ranges::stable_sort(by_size, std::greater(), &ArenaBlock::bytes);
  const std::span all(by_size);
  const size_t careful = std::min(all.size(), most_placed_with_care);
  return place_in_time_order(all.subspan(careful),
                             place_with_care(all.first(careful), peak_live_bytes(blocks)));
}

}  // namespace spool::detail
