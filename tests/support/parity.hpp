// Compares a compiled step with its own function.
#pragma once
#include <spool/spool.hpp>

#include "tests/support/expect.hpp"

namespace spool::test {

/// `scenario(wrap)` returns tensors. They must not depend on whether `wrap` compiles its function.
template <class Scenario>
void check_parity(const Scenario& scenario) {
  manual_seed(1);
  const std::vector<Tensor> expected = scenario([](auto function) { return function; });
  for (const bool optimize : {false, true}) {
    manual_seed(1);
    const std::vector<Tensor> found =
        scenario([&](auto function) { return compile(function, {.optimize = optimize}); });
    for (size_t i = 0; i < expected.size(); ++i) {
      INFO("optimize ", optimize, ", tensor ", i);
      CHECK(is_close(found[i], expected[i], 2e-5));
    }
  }
}

}  // namespace spool::test
