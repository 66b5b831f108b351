// What the compiler asks of the CPU, exported C and CUDA alike.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

class Arena;
class Executable;
class Rewriter;
struct ValueGraph;

class Target {
 public:
  /// For plain ops and for those of fused.hpp.
  virtual bool has_kernel(const Op& op) const = 0;
  /// Whether that kernel takes these operands, and pays. Asked of each fused instruction before it replaces
  /// its parts, and of each elementwise one before it joins a chain.
  virtual bool accepts(const Graph& graph, const Instruction& instruction) const = 0;
  /// Its own passes, before and after the shared fusions into products. Chains are made last.
  virtual void before_fusion(Rewriter& /*rewriter*/) const {}
  virtual void after_fusion(Rewriter& /*rewriter*/) const {}

 protected:
  ~Target() = default;
};

/// Simplifies the graph, and fuses what the target has kernels for.
void optimize(Graph& graph, const Target& target);

/// A target that runs graphs in this process.
class DeviceTarget : public Target {
 public:
  std::unique_ptr<Executable> prepare(const ValueGraph& recorded, bool optimizes, Arena& arena) const;
  /// The last part of that, for a graph that is through its passes.
  virtual std::unique_ptr<Executable> make_executable(Graph graph, Arena& arena) const = 0;

 protected:
  ~DeviceTarget() = default;
};

/// Defined in targets/cpu.
const DeviceTarget& cpu_target();
/// Set by spool::cuda.
inline constinit const DeviceTarget* cuda_target = nullptr;

/// CUDA if any buffer is there, and otherwise the CPU.
const DeviceTarget& target_for(std::span<const Buffer> buffers);

}  // namespace spool::detail
