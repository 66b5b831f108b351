// A function that reads values, as one kernel of a recorded step.
#pragma once
#include <functional>
#include <string>
#include <vector>

#include "core/internal/op.hpp"

namespace spool::detail {

using HostFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// The types of the function's results, from one call on made-up values of the inputs' types.
std::vector<Operand> probe_results(const std::string& who, const HostFunction& function,
                                   const std::vector<Tensor>& inputs);

/// Records a kernel that calls `function` on each replay. It must give results of these types; an undefined
/// one stands for zeros. What it throws becomes the kernel's fault.
std::vector<Tensor> record_host_call(const std::string& who, HostFunction function,
                                     const std::vector<Tensor>& inputs, std::vector<Operand> result_types);

}  // namespace spool::detail
