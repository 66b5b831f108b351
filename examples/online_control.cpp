// A DQN learns to balance a cart-pole inside the control loop. After the set-up, each tick acts and learns
// through try_run(), on the program's own buffers: no allocation, no lock, no exception.
#include <spool/format.hpp>
#include <spool/spool.hpp>

#include <algorithm>
#include <chrono>

#include "examples/support/cart_pole.hpp"
#include "examples/support/flags.hpp"

using namespace spool;
using example::CartPole;

namespace {

constexpr int64_t batch_size = 64;
constexpr int64_t longest_episode = 500;
constexpr float discount = 0.99F;

void require_ok(RunStatus status) {
  if (status != RunStatus::ok) throw Error(std::string("try_run: ") + name_of(status));
}

/// What each tick saw and did, with tensors over the same memory.
struct Memory {
  explicit Memory(size_t ticks) : states(ticks), next_states(ticks), actions(ticks), survived(ticks) {}
  static Tensor rows(const std::vector<CartPole::State>& states) {
    return borrow(states[0].data(), {std::ssize(states), 4});
  }

  std::vector<CartPole::State> states, next_states;
  std::vector<int64_t> actions;
  std::vector<float> survived;
};

/// Uniform numbers, drawn before the loop.
class Dice {
 public:
  explicit Dice(int64_t count) : values_(rand({count}).to_vector<float>()) {}
  float roll() { return values_[next_++ % values_.size()]; }
  CartPole new_episode() {
    CartPole world;
    for (float& value : world.state) value = 0.1F * roll() - 0.05F;
    return world;
  }

 private:
  std::vector<float> values_;
  size_t next_ = 0;
};

void control(int64_t ticks) {
  const Tensor scale = tensor<float>({0.5F, 0.5F, 5, 0.5F});  // Brings the four readings to similar sizes.
  auto q = nn::Sequential([scale](const Tensor& x) { return x * scale; }, nn::Linear(4, 64), nn::ReLU(),
                          nn::Linear(64, 64), nn::ReLU(), nn::Linear(64, 2));
  const auto target = q.clone();
  target.requires_grad_(false);
  optim::Adam adam(q.parameters(), {.lr = 1e-3});
  optim::LinearLR schedule(adam, {.start_factor = 1, .end_factor = 0, .total_iters = ticks});

  Memory memory(static_cast<size_t>(ticks));
  const Tensor states = Memory::rows(memory.states);
  const Tensor next_states = Memory::rows(memory.next_states);
  const Tensor actions = borrow(memory.actions.data(), {ticks, 1});
  const Tensor survived = borrow(memory.survived.data(), {ticks, 1});

  auto act = compile([&](const Tensor& state) {
    const NoGrad no_grad;
    return argmax(q(state));
  });
  auto learn = compile([&](const Tensor& remembered) {
    const Tensor sample = (rand({batch_size}, DType::f64) * remembered).to(DType::i64);
    // Scaled so that balancing for ever is worth 10.
    const Tensor future = amax(target(gather(next_states, sample)), 1, true);
    const Tensor goal = gather(survived, sample) * (10 * (1 - discount) + discount * future);
    adam.zero_grad();
    mse_loss(take_along_dim(q(gather(states, sample)), gather(actions, sample), 1), goal).backward();
    adam.step();
    schedule.step();
    const NoGrad no_grad;
    const std::vector<Tensor> slow = target.parameters(), fast = q.parameters();
    for (size_t i = 0; i < slow.size(); ++i) lerp_(slow[i], fast[i], 0.01);
  });

  Dice dice(4 * ticks);
  CartPole world = dice.new_episode();
  int64_t action = 0;
  int64_t remembered = 0;
  const Tensor state_in = borrow(world.state.data(), {4});
  const Tensor action_out = borrow(&action, {});
  const Tensor remembered_in = borrow(&remembered, {});
  act.prepare(state_in);
  learn.prepare(remembered_in);
  act.lock();
  learn.lock();

  std::vector<double> microseconds(static_cast<size_t>(ticks));
  int64_t age = 0;
  for (size_t tick = 0; tick < microseconds.size(); ++tick) {
    const auto start = std::chrono::steady_clock::now();
    require_ok(act.try_run({state_in}, {action_out}));
    const double exploration = std::max(0.05, 1 - 5 * static_cast<double>(tick) / static_cast<double>(ticks));
    if (dice.roll() < exploration) action = dice.roll() < 0.5F ? 0 : 1;
    memory.states[tick] = world.state;
    memory.actions[tick] = action;
    world.push(action == 1);
    memory.next_states[tick] = world.state;
    memory.survived[tick] = world.failed() ? 0 : 1;
    ++remembered;
    require_ok(learn.try_run({remembered_in}, {}));
    microseconds[tick] =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    if (++age == longest_episode || world.failed()) {
      world = dice.new_episode();
      age = 0;
    }
  }

  constexpr int trials = 20;
  const auto score = [&](bool learned) {
    double total = 0;
    for (int trial = 0; trial < trials; ++trial) {
      world = dice.new_episode();
      for (int64_t tick = 0; tick < longest_episode && !world.failed(); ++tick, ++total) {
        require_ok(act.try_run({state_in}, {action_out}));
        world.push(learned ? action == 1 : dice.roll() < 0.5F);
      }
    }
    return total / trials;
  };
  std::sort(microseconds.begin(), microseconds.end());
  fmt::print("step time over {} ticks: median {:.1f} us, 99.9th percentile {:.1f} us\n", ticks,
             microseconds[microseconds.size() / 2], microseconds[microseconds.size() * 999 / 1000]);
  fmt::print("random pushes keep the pole up for {:.1f} ticks\n", score(false));
  fmt::print("score {:.1f} of {}\n", score(true), longest_episode);
}

}  // namespace

int main(int argc, char** argv) {
  int64_t ticks = 50000;
  example::Flags flags("Learns to balance a simulated cart-pole, with one update in each control tick.");
  flags.add("--ticks", ticks, "Control ticks to learn from");
  return flags.run(argc, argv, [&] { control(ticks); });
}
