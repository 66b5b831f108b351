// What modules, optimizers and schedules do alike with the tensors that they keep.
#pragma once
#include <spool/nn/module.hpp>

#include <functional>

namespace spool::detail {

/// Writes the values that a source has under `key` into a tensor of their shape.
using StateReader = std::function<void(const std::string& key, const Tensor& into)>;

/// Copies `source` into the tensors of `target`, key by key. First refuses, with every key at fault, wrong
/// shapes and, if `strict`, missing and extra keys. Given `read`, the source has only the shapes and dtypes.
void load_state(const std::string& who, const StateDict& target, const StateDict& source, bool strict = true,
                const StateReader& read = {});
/// The same with the rules for a module's state: see Module::load_state_dict().
LoadReport load_weights(const char* who, StateDict target, const StateDict& source, bool strict,
                        const StateReader& read = {});

/// Whether a dense tensor holds NaN or inf.
bool holds_non_finite(const Tensor& tensor);

/// Gives a leaf the memory and type of `fresh` under the same handle. Not while recording.
void replace_in_place(const Tensor& tensor, const Tensor& fresh);

/// Gives a leaf, and its gradient, another dtype or device under the same handle. Not while recording.
void convert_in_place(const Tensor& tensor, DType dtype, Device device);

}  // namespace spool::detail
