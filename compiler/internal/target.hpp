// What the compiler asks of the CPU, exported C and CUDA alike.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

class Executable;

class Target {
 public:
  /// For plain ops and for fused forms.
  virtual bool has_kernel(const Op& op) const = 0;
  /// Its own passes, before and after the fusions that all targets share.
  virtual void before_fusion(Graph& /*graph*/) const {}
  virtual void after_fusion(Graph& /*graph*/) const {}

 protected:
  ~Target() = default;
};

/// Simplifies the graph, and fuses what the target has kernels for.
void optimize(Graph& graph, const Target& target);

/// A target that runs graphs in this process.
class DeviceTarget : public Target {
 public:
  std::unique_ptr<Executable> prepare(Graph graph, bool optimizes) const;

 protected:
  ~DeviceTarget() = default;
  virtual std::unique_ptr<Executable> make_executable(Graph graph) const = 0;
};

/// Defined in targets/cpu.
const DeviceTarget& cpu_target();
/// Set by spool::cuda.
inline constinit const DeviceTarget* cuda_target = nullptr;

/// CUDA if any buffer is there, and otherwise the CPU.
const DeviceTarget& target_for(std::span<const Buffer> buffers);

}  // namespace spool::detail
