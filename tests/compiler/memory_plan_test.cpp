#include "compiler/memory/packing.hpp"
#include "tests/support/classifier.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/sequence.hpp"

namespace spool::test {
namespace {

TEST_CASE("memory plan: blocks that live at the same time never share a byte") {
  for (const int count : {1, 10, 100, 1000}) {
    Sequence sequence(count);
    std::vector<detail::ArenaBlock> blocks;
    for (int i = 0; i < count; ++i) {
      const auto first = static_cast<size_t>(sequence.below(count));
      blocks.push_back({64 << sequence.below(8), first, first + static_cast<size_t>(sequence.below(20))});
    }
    const int64_t arena_bytes = detail::pack(blocks);
    int clashes = 0;
    for (const detail::ArenaBlock& a : blocks) {
      clashes += a.offset < 0 || a.offset + a.bytes > arena_bytes ? 1 : 0;
      for (const detail::ArenaBlock* b = blocks.data(); b != &a; ++b) {
        const bool together = a.first <= b->last && b->first <= a.last;
        clashes += together && a.offset < b->offset + b->bytes && b->offset < a.offset + a.bytes ? 1 : 0;
      }
    }
    CHECK(clashes == 0);
    CHECK(arena_bytes >= detail::peak_live_bytes(blocks));
  }
}

TEST_CASE("memory plan: elementwise ops work in place") {
  const auto step = compile([](const Tensor& x) { return sin(cos(exp(x))); }, {.optimize = false});
  step(ones({1000, 16}));
  CHECK(step.report().arena_bytes < 2 * 64'000);
}

TEST_CASE("memory plan: a training step's arena is near its peak, and the check sees a bad plan") {
  Classifier net;
  const auto step = net.compiled();
  step(Classifier::features(64), Classifier::labels(64));
  CHECK(keeps_values_apart(step));
  CHECK(step.report().arena_bytes * 10 <= step.report().peak_live_bytes * 11);

  const detail::Graph graph = recorded_graph(step);
  const std::vector<int64_t> no_scratch(graph.code.size());
  detail::MemoryPlan memory = detail::plan_memory(graph, no_scratch);
  CHECK(keeps_values_apart(graph, memory, no_scratch));
  for (int64_t& offset : memory.buffer_offsets) offset = offset / 128 * 64;
  CHECK(!keeps_values_apart(graph, memory, no_scratch));
}

}  // namespace
}  // namespace spool::test
