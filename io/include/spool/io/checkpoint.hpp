// One safetensors file from which training goes on with the bits of an unbroken run. See
// docs/reference/fit.md.
#pragma once
#include <spool/io/tensor_files.hpp>
#include <spool/nn/fit.hpp>

namespace spool::io {

/// What a checkpoint saves and overwrites, with the calling thread's random state.
struct Training {
  const nn::Module& model;                ///< Its state_dict() is saved, or loaded in place.
  optim::Optimizer* optimizer = nullptr;  ///< Likewise, unless it is null.
  optim::Schedule* schedule = nullptr;    ///< Likewise, unless it is null.
  StateDict more = {};  ///< Saved, and loaded in place: the state_dict() of an average, or of a second model.
};

/// Where the run is in its data, and whatever else it wants back.
struct Progress {
  int64_t epoch = 0;       ///< How many are done.
  int64_t batch = 0;       ///< How many of the next epoch's are done.
  StateDict extra = {};    ///< Any other tensors to keep.
  Metadata metadata = {};  ///< Keys that start with "spool." are taken.
};

/// Atomic: if it fails or is killed, an earlier file of that name stays whole. Refuses to replace a
/// checkpoint if a tensor that is finite there now holds NaN or inf.
void save_checkpoint(const std::string& path, const Training& training, const Progress& progress = {});

/// A file that is damaged or does not fit changes nothing. Without an optimizer, only the model is loaded.
Progress load_checkpoint(const std::string& path, const Training& training);

/// As model.load_state_dict(load_safetensors(path)), but without a second copy of the weights in memory. The
/// file is checked first; only a disk that fails midway can leave the model partly loaded.
LoadReport load_weights(const std::string& path, const nn::Module& model, nn::LoadOptions options = {});

/// The options of checkpoints().
struct CheckpointOptions {
  bool resume = false;        ///< Go on from the file, if it is there.
  int64_t every_epochs = 1;   ///< 0 is never.
  int64_t every_batches = 0;  ///< Also inside an epoch; 0 is never.
  Metadata metadata = {};     ///< Saved too; a resumed run must have the same.
  StateDict more = {};        ///< As in Training.
};

/// For fit(). Saves as often as asked, and when the run ends or is stopped.
Callback checkpoints(const std::string& path, const CheckpointOptions& options = {});

}  // namespace spool::io
