#include "core/internal/random_state.hpp"

#include <spool/core/from_memory.hpp>
#include <spool/core/settings.hpp>

#include <atomic>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"

namespace spool::detail {
namespace {

constexpr int64_t first_default_seed = 0x5900'1000'0000'0000;

struct ThreadState {
  int64_t seed_and_draws[2] = {};
  bool seeded = false;
};
constinit thread_local ThreadState thread_state;

void check_next_key(const Call& /*call*/, ResultTypes& results) {
  results.add({2}, DType::i64);
  results.add({2}, DType::i64);
}

void choose_next_key(const Call& /*call*/, Kernel& kernel) {
  kernel.set([](const Buffers& buffers) {
    auto* state = buffers.out<int64_t>(0);
    buffers.out<int64_t>(1)[0] =
        state[0] ^ static_cast<int64_t>(static_cast<uint64_t>(random_stream_of_replica) * 0xd1342543de82ef95);
    buffers.out<int64_t>(1)[1] = state[1]++;
  });
}

}  // namespace

constexpr Op next_key_op{
    .name = "next_key", .check = check_next_key, .choose = choose_next_key, .updates = 1};
const OpRegistration registration{&next_key_op};

int64_t* random_state_data() noexcept {
  if (!std::exchange(thread_state.seeded, true)) {
    // Threads that nobody seeded must not all draw the same numbers.
    static std::atomic<int64_t> next_seed = first_default_seed;
    thread_state.seed_and_draws[0] = next_seed++;
  }
  return thread_state.seed_and_draws;
}

Tensor random_state() { return borrow(random_state_data(), {2}); }

Tensor next_key() { return apply_all(next_key_op, {random_state()})[1]; }

}  // namespace spool::detail

void spool::manual_seed(uint64_t seed) {
  if (detail::recording()) {
    detail::random_state().copy_(tensor<int64_t>({static_cast<int64_t>(seed), 0}));
  } else {
    detail::thread_state = {{static_cast<int64_t>(seed), 0}, true};
  }
}
