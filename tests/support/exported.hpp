// Exports steps, compiles the C with the strictest warnings, and calls it.
#pragma once
#include <spool/compiler/export_c.hpp>

#include "targets/c/kernels/model.h"
#include "tests/support/expect.hpp"
#include "tests/support/paths.hpp"

namespace spool::test {

inline constexpr const char* strict_c_flags =
    "-std=c99 -Wall -Wextra -Wdouble-promotion -Wshadow -pedantic -Werror";

/// Runs a shell command in the folder, and complains with its output if it fails.
Verdict succeeds_in(const std::string& folder, const std::string& command);
/// The build's C compiler.
std::string c_compiler();

class Exported {
 public:
  /// The options' directory is ignored. The state starts as NAME_init leaves it.
  Exported(const std::vector<NamedStep>& steps, ExportOptions options = {}, const std::string& flags = "-O0");
  ~Exported();
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;

  void init();
  /// The inputs, then the outputs, all contiguous.
  int run(const std::string& step, const std::vector<Tensor>& arguments);
  void set_lr(double lr);
  /// A copy of named f32 state; undefined if there is none.
  Tensor find(const std::string& name);
  int save(const model_flash& flash);
  int load(const model_flash& flash);

  /// All of its bytes.
  std::string state() const;
  std::string source() const;

  ScratchFolder folder;
  ExportReport report;

 private:
  template <class Result, class... Arguments>
  Result call(const std::string& function, Arguments... arguments);

  std::string name_;
  void* library_ = nullptr;
  std::vector<uint64_t> state_;
};

}  // namespace spool::test
