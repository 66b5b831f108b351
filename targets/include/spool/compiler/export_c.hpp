// Writes compiled steps as two files of plain C99, for a microcontroller. See docs/guide/board.md.
#pragma once
#include <spool/compiler/compile.hpp>

#include <map>
#include <string>
#include <vector>

namespace spool {

/// The options of export_c().
struct ExportOptions {
  std::string name = "net";     ///< Of NAME.h and NAME.c, and the prefix of all that they declare.
  std::string directory = ".";  ///< Where the two files go; it is made if need be.
  /// Names for the tensors that the app will read, such as a model's state_dict().
  std::map<std::string, Tensor> state = {};
  /// The most that the state may take, in bytes, or 0 for no limit. To fit, steps compute again what they
  /// would have kept. If that is not enough, the error gives the least budget that would be.
  int64_t ram_budget = 0;
  /// Images leave out the optimizers' state, the learning rates, kept gradients and the random counter.
  bool weights_only = false;
};

/// Becomes the function NAME_name.
struct NamedStep {
  std::string name;   ///< A C identifier.
  CompiledStep step;  ///< Called or prepared at least once.
  /// For the parameters in_... and out_..., which are numbered otherwise.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};  ///< Likewise, for the results.
};

/// What exported code needs on the device.
struct ExportReport {
  int64_t state_bytes = 0;     ///< All the RAM but the stack: NAME_STATE_BYTES.
  int64_t image_bytes = 0;     ///< The part of that which is saved: NAME_IMAGE_BYTES.
  int64_t constant_bytes = 0;  ///< Of flash, for frozen weights and initial values.
  int64_t flash_bytes = 0;     ///< The constants, and an estimate of the code.
  int64_t multiply_adds = 0;   ///< In products and convolutions, for one call of each step.
  int64_t stack_bytes = 0;     ///< A bound for any one call, of optimized code for a 32-bit core.
};

/// Exports each step for the shapes and modes that it was last called or prepared with, and the tensors of
/// its closure with the values that they have now. The steps share one state. A refusal leaves the files as
/// they were.
ExportReport export_c(const std::vector<NamedStep>& steps, const ExportOptions& options = {});
/// As the function NAME_step.
ExportReport export_c(const CompiledStep& step, const ExportOptions& options = {});

/// What a board has learned: the named tensors of the newest whole image in a copy of its flash, which may
/// hold one slot or both. Given the ExportOptions::state of the export, it refuses an image of any other.
std::map<std::string, Tensor> read_image(const std::string& path,
                                         const std::map<std::string, Tensor>& exported_from = {});

}  // namespace spool
