// What the tests that run every row have in common.
#pragma once
#include "tests/table/table.hpp"

namespace spool::test {

using Case = std::vector<Input>;

/// A failure or an error within `check` is reported with the row's name, and the other rows still run.
void for_each_case(const std::function<void(const Row&, const Case&)>& check);

/// Draws the inputs, and has the differentiable ones require a gradient.
Tensors draw_leaves(const Row& row, const Case& inputs, DType floating, uint64_t seed = 1);
/// The row's call after a reset of the random state.
Tensor run(const Row& row, const Tensors& inputs);
/// The dense result, then the dense gradient of each input that requires one, under an uneven seed.
Tensors result_and_gradients(const Row& row, const Tensors& inputs);
/// The row's gradients as one vector, which can be differentiated again.
Tensor joined_gradients(const Row& row, const Tensors& x);
/// The lists are equally long, and close tensor by tensor.
void check_all_close(const Tensors& actual, const Tensors& expected, double tolerance);

inline constexpr int arrangement_count = 3;
/// The same values with a gap after each, with the dims in reverse order in memory, or at an odd address.
Tensor rearranged(const Tensor& tensor, int arrangement);

}  // namespace spool::test
