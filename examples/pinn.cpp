// A physics-informed network. It learns the motion of a damped spring, u'' + 2 d u' + w^2 u = 0 with u(0) = 1
// and u'(0) = 0, from the equation alone: the loss is what is left when the network is put into it. Adam
// gets near, and L-BFGS finishes.
#include <spool/spool.hpp>

#include <cmath>
#include <cstdio>

#include "examples/support/flags.hpp"

using namespace spool;

namespace {

struct Settings {
  double damping = 1;
  double frequency = 10;
  int64_t hidden = 32;
  int64_t points = 64;
  int64_t steps = 6000;
  double lr = 0.01;
  int64_t lbfgs_steps = 1500;
};

Tensor exact_motion(const Tensor& t, const Settings& spring) {
  const double rate = std::sqrt(spring.frequency * spring.frequency - spring.damping * spring.damping);
  return exp(-spring.damping * t) * (cos(rate * t) + spring.damping / rate * sin(rate * t));
}

/// Each row of `u` depends on that row of `t` alone, so the gradient of the sum holds every derivative.
Tensor derivative(const Tensor& u, const Tensor& t) { return grad(sum(u), {t}, {.create_graph = true})[0]; }

void solve(const Settings& settings) {
  if (!(std::abs(settings.damping) < settings.frequency))
    throw Error("the spring swings only if --frequency is above the size of --damping");
  const int64_t width = settings.hidden;
  nn::Sequential net{nn::Linear(1, width), nn::Tanh(), nn::Linear(width, width), nn::Tanh(),
                     nn::Linear(width, 1)};
  // Whatever the network gives, this starts at 1 and at rest.
  const auto motion = [&](const Tensor& t) {
    return 1 + square(tanh(settings.frequency * t)) * net(settings.frequency * (t - 0.5));
  };
  const auto residual = [&](const Tensor& times) {
    const Tensor t = times.detach().requires_grad_();
    const Tensor u = motion(t);
    const Tensor speed = derivative(u, t);
    const Tensor acceleration = derivative(speed, t);
    const double stiffness = settings.frequency * settings.frequency;
    return mean(square((acceleration + 2 * settings.damping * speed) / stiffness + u));
  };
  const auto largest_error = [&](DType dtype) {
    const NoGrad no_grad;
    const Tensor t = unsqueeze(linspace(0, 1, 1001, dtype), 1);
    return max(abs(motion(t) - exact_motion(t, settings))).item<double>();
  };

  optim::Adam adam(net.parameters(), {.lr = settings.lr});
  optim::CosineAnnealingLR schedule(adam, {.T_max = settings.steps});
  const auto step = compile([&] {
    Tensor loss = residual(rand({settings.points, 1}));
    adam.zero_grad();
    loss.backward();
    adam.step();
    schedule.step();
    return loss;
  });
  for (int64_t done = 1; done <= settings.steps; ++done) {
    const Tensor loss = step();
    if (done % 1000 == 0) std::printf("step %ld: loss %.2e\n", static_cast<long>(done), loss.item<double>());
  }
  std::printf("after Adam: error %.7f\n", largest_error(DType::f32));

  // A line search needs a loss that stays the same function, and more digits of it. The factor lifts it well
  // above the tolerances.
  net.to(DType::f64);
  const Tensor grid = unsqueeze(linspace(0, 1, 2 * settings.points, DType::f64), 1);
  optim::LBFGS lbfgs(net.parameters(), {.max_iter = settings.lbfgs_steps,
                                        .history_size = 50,
                                        .line_search_fn = optim::LineSearch::strong_wolfe});
  lbfgs.step(compile([&] {
    Tensor loss = 1e8 * residual(grid);
    lbfgs.zero_grad();
    loss.backward();
    return loss;
  }));
  std::printf("largest error on [0, 1] against the exact solution: %.7f\n", largest_error(DType::f64));
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Solves u'' + 2 d u' + w^2 u = 0 with a network, and prints its error.");
  flags.add("--damping", settings.damping, "d in the equation");
  flags.add("--frequency", settings.frequency, "w in the equation");
  flags.add("--hidden", settings.hidden, "Width of the two hidden layers");
  flags.add("--points", settings.points, "Times at which each step tests the equation");
  flags.add("--steps", settings.steps, "Steps of Adam");
  flags.add("--lr", settings.lr, "The learning rate at the start");
  flags.add("--lbfgs-steps", settings.lbfgs_steps, "The most iterations of L-BFGS");
  return flags.run(argc, argv, [&] { solve(settings); });
}
