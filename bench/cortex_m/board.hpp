// Runs exported steps on an emulated Cortex-M, and compares them with the host. QEMU counts instructions,
// which repeat exactly, but are not cycles.
#pragma once
#include <spool/spool.hpp>

#include <filesystem>

namespace bench {

struct Core {
  std::string name;   ///< "m0", "m4" or "m55".
  std::string flags;  ///< For arm-none-eabi-gcc, such as "-O2".
};

struct BoardCase {
  /// `function` takes the inputs, gives a vector of tensors, and holds by value what else it uses.
  template <class Function, class... Inputs>
  BoardCase(std::string its_name, double its_tolerance, Function function, const Inputs&... its_inputs)
      : name(std::move(its_name)), tolerance(its_tolerance), inputs{its_inputs...} {
    const auto compiled = spool::compile(std::move(function));
    compiled.prepare(its_inputs...);
    step = compiled;
    on_host = [=] { return compiled(its_inputs...); };
  }

  /// For a step that has been prepared for these inputs, and whose outputs must have the bits of the host's.
  BoardCase(std::string its_name, spool::CompiledStep its_step, std::vector<spool::Tensor> its_inputs,
            std::function<std::vector<spool::Tensor>()> host)
      : name(std::move(its_name)),
        tolerance(0),
        inputs(std::move(its_inputs)),
        step(std::move(its_step)),
        on_host(std::move(host)) {}

  std::string name;
  /// Of any element, relative to the largest of its output. With 0, the bits must be the host's.
  double tolerance;
  std::vector<spool::Tensor> inputs;
  std::optional<spool::CompiledStep> step;
  std::function<std::vector<spool::Tensor>()> on_host;
};

struct Measured {
  int64_t instructions = 0;  ///< Of the second call, to within 20.
  int64_t stack_bytes = 0;
  int64_t flash_bytes = 0;       ///< Of all the cases together, without the C library.
  bool uses_soft_float = false;  ///< Some case calls the compiler's routines for floating point.
  /// Empty if the outputs are the host's, nothing beside them was written, and the report's stack was enough.
  std::string complaint;
};

/// Exports the cases as one model. Each is called twice, with no input or output aligned beyond its type.
class Board {
 public:
  Board(std::vector<BoardCase> cases, std::filesystem::path folder);
  /// By case. Throws if the C does not compile without a warning, or the firmware faults.
  std::vector<Measured> run(const Core& core) const;

  spool::ExportReport report;

 private:
  std::vector<BoardCase> cases_;
  std::filesystem::path folder_;
  std::vector<std::vector<spool::Tensor>> expected_;  ///< By call.
};

}  // namespace bench
