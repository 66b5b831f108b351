// A pole hinged on a cart, with the constants of the classic control task.
#pragma once
#include <array>
#include <cmath>

namespace example {

struct CartPole {
  /// The cart's position and speed, then the pole's angle and angular speed.
  using State = std::array<float, 4>;

  /// Pushes the cart for 20 ms.
  void push(bool to_the_right) {
    constexpr float gravity = 9.8F, total_mass = 1.1F, pole_mass = 0.1F, half_length = 0.5F, seconds = 0.02F;
    const auto [position, speed, angle, spin] = state;
    const float force = to_the_right ? 10 : -10;
    const float sin = std::sin(angle);
    const float cos = std::cos(angle);
    const float drive = (force + pole_mass * half_length * spin * spin * sin) / total_mass;
    const float spin_change =
        (gravity * sin - cos * drive) / (half_length * (4.0F / 3 - pole_mass * cos * cos / total_mass));
    const float speed_change = drive - pole_mass * half_length * spin_change * cos / total_mass;
    state = {position + seconds * speed, speed + seconds * speed_change, angle + seconds * spin,
             spin + seconds * spin_change};
  }

  /// The cart has left its track, or the pole leans by more than 12 degrees.
  bool failed() const { return std::abs(state[0]) > 2.4F || std::abs(state[2]) > 0.2094F; }

  State state = {};
};

}  // namespace example
