// The buffer pool and the threads.
#include <spool/spool.hpp>

#include <algorithm>
#include <thread>

#include "core/internal/block_cache.hpp"
#include "core/internal/parallel.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/joined_thread.hpp"
#include "tests/support/sequence.hpp"
#include "tests/support/system_calls.hpp"

namespace spool::test {
namespace {

TEST_CASE("pool: 100,000 steps with changing batch sizes stay within a small part of its bound") {
  JoinedThread([] {
    const Tensor data = randn({512, 4});
    const Tensor w = randn({2, 4}).requires_grad_();
    optim::SGD sgd({w});
    Sequence sequence(1);
    const auto train = [&](int steps) {
      for (int i = 0; i < steps; ++i) {
        sgd.zero_grad();
        mean(relu(linear(slice(data, 0, 0, 1 + sequence.below(512)), w))).backward();
        sgd.step();
      }
    };
    train(10'000);
    CHECK(system_calls_of([&] { train(90'000); }).allocations == 0);
    CHECK(detail::cached_bytes() < detail::block_cache_bound / 100);
  }).join();
}

TEST_CASE("pool: it keeps no more than its bound, and a block may be freed by another thread") {
  for (size_t megabytes = 20; megabytes < 300; megabytes += 30) {
    detail::free_block(detail::allocate_block(megabytes << 20), megabytes << 20);
    CHECK(detail::cached_bytes() <= detail::block_cache_bound);
  }
  Tensor outlives_its_thread;
  JoinedThread([&] { outlives_its_thread = ones({100}); }).join();
  CHECK(has_values(sum(outlives_its_thread), {100}));
}

TEST_CASE("threads: every length from 0 to 200 is covered once on 1 to 7 workers") {
  int faults = 0;
  for (int workers = 1; workers <= 7; ++workers) {
    const ForcedWorkers forced(workers);
    for (int64_t length = 0; length <= 200; ++length) {
      std::vector<float> visits(static_cast<size_t>(length) + 32);
      detail::parallel_for(workers, length, [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t i = begin; i < end; ++i) ++visits[static_cast<size_t>(16 + i)];
      });
      borrow(&visits[16], {length}) += 1;
      faults += std::ranges::count(visits, 2.0F) == length && std::ranges::count(visits, 0.0F) == 32 ? 0 : 1;
    }
  }
  CHECK(faults == 0);
}

TEST_CASE("threads: the count is checked, and never more than the cores") {
  const int before = get_num_threads();
  CHECK(refuses([] { set_num_threads(0); }, {"set_num_threads", "0"}));
  set_num_threads(1000);
  CHECK(get_num_threads() <= static_cast<int>(std::thread::hardware_concurrency()));
  set_num_threads(before);
}

}  // namespace
}  // namespace spool::test
