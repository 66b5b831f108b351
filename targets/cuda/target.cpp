// The GPU's choices over a graph. Launches cost more than arithmetic, so they aim at fewer.
#include <algorithm>

#include "compiler/internal/checks.hpp"
#include "ops/internal/copy.hpp"
#include "targets/cuda/program.hpp"

namespace spool::detail::gpu {
namespace {

bool is_on_host(const Graph& graph, const Value& value) {
  return value.present() && graph.buffers[value.buffer].device == Device::cpu;
}

/// A chain holds its values as floats, which booleans are too as long as only comparisons make them.
bool suits_chain(const Instruction& member) {
  const auto fits = [](const Value& value) {
    return value.type.dtype == DType::f32 || value.type.dtype == DType::boolean;
  };
  const Value& computed = member.op == &copy_op ? member.results[0] : member.inputs.back();
  return computed.type.dtype == DType::f32 && std::ranges::all_of(member.inputs, fits) &&
         fits(member.results[0]);
}

class CudaTarget final : public DeviceTarget {
  bool has_kernel(const Op& op) const override { return &op == &transfer_op || find_kernel(op) != nullptr; }
  bool accepts(const Graph& graph, const Instruction& instruction) const override {
    if (is_on_host(graph, instruction.results[0])) return false;
    // A bias takes a launch after cuBLAS, in which an activation is free. Any other is better off in a chain.
    return instruction.op->block != nullptr ? suits_chain(instruction)
                                            : InstructionCall(instruction).call().has(product_bias_input);
  }
  std::unique_ptr<Executable> make_executable(Graph graph, Arena& /*arena*/) const override {
    return std::make_unique<DeviceProgram>(std::move(graph));
  }
};

}  // namespace

const DeviceTarget& target() {
  static const CudaTarget cuda;
  return cuda;
}

size_t put_host_work_first(Graph& graph) {
  const auto on_host = [&](const Value& value) { return is_on_host(graph, value); };
  for (const Instruction& instruction : graph.code) {
    if (instruction.op == &transfer_op && on_host(instruction.results[0])) {
      fail("compile",
           "a step cannot move shape {} from cuda to cpu, neither as a value nor as the gradient of a tensor "
           "that it moved; move results after the call, and parameters before it",
           instruction.results[0].type.shape);
    }
    if (instruction.op == &check_finite_op && on_host(instruction.inputs[0]))
      fail("compile", "skip_nonfinite needs all of a step's gradients on cuda, but one is on cpu");
  }
  const auto device_work =
      std::stable_partition(graph.code.begin(), graph.code.end(), [&](const Instruction& each) {
        return std::ranges::any_of(each.inputs, on_host) || std::ranges::any_of(each.results, on_host);
      });
  return static_cast<size_t>(device_work - graph.code.begin());
}

}  // namespace spool::detail::gpu
