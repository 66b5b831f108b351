#include "targets/cuda/passes.hpp"

#include <algorithm>

#include "compiler/internal/finite_check.hpp"
#include "compiler/internal/passes.hpp"
#include "compiler/internal/uses.hpp"
#include "ops/internal/transfer.hpp"
#include "targets/cpu/loss_passes.hpp"
#include "targets/cuda/program.hpp"

namespace spool::detail::gpu {
namespace {

bool is_on_host(const Graph& graph, const Value& value) {
  return value.present() && graph.buffers[value.buffer].device == Device::cpu;
}

void fuse_activations_into_products(Graph& graph) {
  const Uses uses(graph);
  for (size_t place = 0; place < graph.code.size(); ++place) {
    Instruction& product = graph.code[place];
    if (product.op != &product_op || !InstructionCall(product).call().has(2)) continue;
    const Value& sums = product.results[0];
    const std::optional<size_t> reader = uses.sole_consumer(sums.buffer);
    if (!reader || is_on_host(graph, sums)) continue;
    Instruction& activation = graph.code[*reader];
    if (activation.op->block == nullptr || activation.inputs != product.results) continue;
    const Value& result = activation.results[0];
    if (result.type != sums.type || uses.producer(result.buffer) != reader) continue;
    ActivatedProductAttrs attrs{product.attrs.as<ProductAttrs>(), activation.op, {}};
    if (!activation.attrs.bytes().empty()) attrs.parameters = activation.attrs.as<Parameters>();
    product = {&activated_product_op, attrs, product.inputs, {result}};
    activation.op = nullptr;
  }
  graph.sweep();
}

class CudaTarget final : public DeviceTarget {
  bool has_kernel(const Op& op) const override { return &op == &transfer_op || find_kernel(op) != nullptr; }
  void before_fusion(Graph& graph) const override {
    fuse_softmax_into_losses(graph);
    remove_dead_code(graph);
    skip_unit_seeds(graph);
    fuse_activations_into_products(graph);
    remove_dead_code(graph);
  }
  std::unique_ptr<Executable> make_executable(Graph graph) const override {
    return std::make_unique<DeviceProgram>(std::move(graph));
  }
};

}  // namespace

constexpr Op activated_product_op{.name = "activated_matmul", .strided = true};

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
           "that "
           "it moved; move results after the call, and parameters before it",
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
