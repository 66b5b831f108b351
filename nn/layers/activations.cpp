#include <spool/nn/activations.hpp>
#include <spool/ops/create.hpp>

#include "core/internal/fail.hpp"

namespace spool::nn {

std::string LeakyReLU::settings() const { return fmt::format("{}", negative_slope_); }
std::string ReLU6::settings() const { return fmt::format("{}, {}", low_, high_); }
std::string Hardtanh::settings() const { return fmt::format("{}, {}", min_val_, max_val_); }
std::string ELU::settings() const { return fmt::format("{}", alpha_); }
std::string Softplus::settings() const { return fmt::format("{}, {}", beta_, threshold_); }

PReLU::PReLU(int64_t num_parameters, double init) {
  if (num_parameters < 1) detail::fail("PReLU", "needs at least 1 slope, got {}", num_parameters);
  weight = full({num_parameters}, init).requires_grad_();
}

void PReLU::members(Members& members) { members.parameter("weight", weight); }
std::string PReLU::settings() const { return std::to_string(weight.numel()); }

}  // namespace spool::nn
