// Proximal policy optimization on the cart-pole. Several carts are driven at once; each round gathers what
// they meet, and learns from it a few times over.
#include <spool/spool.hpp>

#include <cstdio>

#include "examples/support/cart_pole.hpp"
#include "examples/support/flags.hpp"

using namespace spool;
using distributions::Categorical;

namespace {

constexpr int64_t longest_episode = 500;
constexpr double solved_length = 475;  // The mean of 100 episodes, by the task's usual rule.
constexpr double discount = 0.99, smoothing = 0.95, clip = 0.2;

struct Settings {
  int64_t carts = 16;
  int64_t horizon = 128;
  int64_t rounds = 200;
  double lr = 1e-3;
};

class Carts {
 public:
  explicit Carts(int64_t count) : carts_(static_cast<size_t>(count)), ages_(carts_.size()) {
    for (example::CartPole& cart : carts_) restart(cart);
  }

  Tensor states() const {
    std::vector<float> all;
    for (const example::CartPole& cart : carts_) all.insert(all.end(), cart.state.begin(), cart.state.end());
    return reshape(tensor(all), {-1, 4});
  }

  /// Gives 1 for each cart whose episode goes on, and 0 for each that starts anew.
  Tensor push(const Tensor& actions) {
    const std::vector<bool> to_the_right = actions.to_vector<bool>();
    std::vector<float> goes_on(carts_.size(), 1);
    for (size_t i = 0; i < carts_.size(); ++i) {
      carts_[i].push(to_the_right[i]);
      if (++ages_[i] < longest_episode && !carts_[i].failed()) continue;
      lengths.push_back(static_cast<double>(std::exchange(ages_[i], 0)));
      restart(carts_[i]);
      goes_on[i] = 0;
    }
    return tensor(goes_on);
  }

  /// Which carts the next push() will stop for their age alone.
  Tensor out_of_time() const { return eq(tensor(ages_), longest_episode - 1); }

  std::vector<double> lengths;  ///< Of the finished episodes.

 private:
  static void restart(example::CartPole& cart) { uniform_(zeros({4}), -0.05, 0.05).copy_to(cart.state); }

  std::vector<example::CartPole> carts_;
  std::vector<int64_t> ages_;
};

nn::Sequential network(int64_t outputs) {
  return nn::Sequential{nn::Linear(4, 64), nn::Tanh(), nn::Linear(64, 64), nn::Tanh(),
                        nn::Linear(64, outputs)};
}

void train(const Settings& settings) {
  const nn::Sequential policy = network(2), critic = network(1);
  optim::Adam adam(policy.parameters(), {.lr = settings.lr});
  adam.add_param_group(critic.parameters(), {.lr = settings.lr});

  const auto act = compile([&](const Tensor& states) {
    const NoGrad no_grad;
    const Categorical choice({.logits = policy(states)});
    const Tensor actions = choice.sample();
    return std::tuple(actions, choice.log_prob(actions), squeeze(critic(states), 1));
  });
  const auto learn = compile([&](const Tensor& states, const Tensor& actions, const Tensor& old_log_probs,
                                 const Tensor& advantages, const Tensor& returns) {
    const Categorical choice({.logits = policy(states)});
    const Tensor ratio = exp(choice.log_prob(actions) - old_log_probs);
    const Tensor gain = (advantages - mean(advantages)) / (stddev(advantages) + 1e-8);
    const Tensor objective =
        minimum(ratio * gain, clamp(ratio, 1 - clip, 1 + clip) * gain) + 0.01 * choice.entropy();
    adam.zero_grad();
    (mse_loss(squeeze(critic(states), 1), returns) - mean(objective)).backward();
    clip_grad_norm_(policy.parameters(), 0.5);
    adam.step();
  });

  Carts carts(settings.carts);
  for (int64_t round = 1; round <= settings.rounds; ++round) {
    const auto horizon = static_cast<size_t>(settings.horizon);
    std::vector<Tensor> states(horizon), actions(horizon), log_probs(horizon), values(horizon);
    std::vector<Tensor> rewards(horizon), goes_on(horizon), advantages(horizon);
    for (size_t t = 0; t < horizon; ++t) {
      states[t] = carts.states();
      std::tie(actions[t], log_probs[t], values[t]) = act(states[t]);
      // Rewards are scaled so that values stay below 1. An episode that is cut short keeps its prospects.
      rewards[t] = (1 - discount) + where(carts.out_of_time(), discount * values[t], 0);
      goes_on[t] = carts.push(actions[t]);
    }
    Tensor ahead = std::get<2>(act(carts.states()));
    for (size_t t = horizon; t-- > 0;) {
      advantages[t] = rewards[t] + discount * goes_on[t] * ahead - values[t];
      ahead = values[t] + smoothing * advantages[t];
    }
    const auto rollout =
        batches({cat(states), cat(actions), cat(log_probs), cat(advantages), cat(advantages) + cat(values)},
                {.size = 256, .shuffle = true});
    for (int pass = 0; pass < 4; ++pass) {
      for (const auto [s, a, p, advantage, returns] : rollout) learn(s, a, p, advantage, returns);
    }

    if (carts.lengths.size() < 100) continue;
    const auto length = mean(slice(tensor(carts.lengths), 0, -100, INT64_MAX)).item<double>();
    const int64_t steps = round * settings.carts * settings.horizon;
    if (round % 5 == 0 || length >= solved_length)
      std::printf("%7ld steps: the last 100 episodes lasted %.1f\n", static_cast<long>(steps), length);
    if (length < solved_length) continue;
    std::puts("solved");
    return;
  }
  throw Error("not solved; allow more --rounds");
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags(
      "Learns to balance a pole on a cart, until 100 episodes last 475 of 500 steps on average.");
  flags.add("--carts", settings.carts, "Carts that are driven at once");
  flags.add("--horizon", settings.horizon, "Steps of each cart in a round");
  flags.add("--rounds", settings.rounds, "The most rounds");
  flags.add("--lr", settings.lr, "The learning rate");
  return flags.run(argc, argv, [&] { train(settings); });
}
