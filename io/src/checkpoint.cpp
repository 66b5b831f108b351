#include <spool/core/from_memory.hpp>
#include <spool/io/checkpoint.hpp>

#include <zlib.h>

#include "core/internal/paths.hpp"
#include "core/internal/random_state.hpp"
#include "io/internal/file.hpp"
#include "io/src/safetensors.hpp"
#include "io/src/stored_type.hpp"
#include "nn/internal/state.hpp"

namespace spool::detail {
namespace {

const std::string version_key = "spool.checkpoint";
const std::string checksum_key = "spool.crc32";
const std::string checkpoint_version = "2";

/// Over all that the file means and not over its layout, so that it survives another program's rewriting.
std::string checksum(const std::string& path, const SafetensorsFile& file) {
  uLong crc = 0;
  const auto add = [&](std::string_view bytes) {
    const uint64_t size = bytes.size();
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(&size), sizeof size);
    if (size > 0) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), size);
  };
  for (const auto& [key, value] : file.metadata) {
    if (key == checksum_key) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    const HostBytes values(fmt::format("{}: tensor {}", path, excerpt(name)), tensor);
    const Shape shape = tensor.shape();
    add(name);
    add(stored_type_of(tensor.dtype()).safetensors_name);
    add({reinterpret_cast<const char*>(shape.begin()), shape.size() * sizeof(int64_t)});
    add(values.bytes);
  }
  return fmt::format("{:08x}", crc);
}

void add_all(StateDict& all, const std::string& prefix, const StateDict& part) {
  for (const auto& [name, tensor] : part) all[prefix + name] = tensor;
}

/// The tensors share memory with those of their owners, so loading into them is loading into those.
StateDict tensors_of(const io::Training& training) {
  StateDict all;
  add_all(all, "model.", training.model.state_dict());
  if (training.optimizer != nullptr) add_all(all, "optimizer.", training.optimizer->state_dict());
  if (training.schedule != nullptr) add_all(all, "schedule.", training.schedule->state_dict());
  add_all(all, "more.", training.more);
  return all;
}

struct Checkpoint {
  StateDict tensors;  ///< Of the model, the optimizer, the schedule and the random state.
  io::Progress progress;
};

Checkpoint read_checkpoint(const std::string& path) {
  SafetensorsFile file = read_safetensors(path);
  if (!file.metadata.contains(version_key)) {
    fail(path, "is not a checkpoint: its metadata has no {}; load_safetensors reads plain weights",
         version_key);
  }
  // Version 1 differs only in what fit() keeps, and FitRun::resume() takes either.
  if (file.metadata[version_key] != checkpoint_version && file.metadata[version_key] != "1") {
    fail(path, "has checkpoint version {}, but this Spool reads only versions 1 to {}",
         excerpt(file.metadata[version_key]), checkpoint_version);
  }
  if (const std::string actual = checksum(path, file); actual != file.metadata[checksum_key]) {
    fail(path, "is damaged: its checksum is {}, but it states {}", actual,
         excerpt(file.metadata[checksum_key]));
  }
  const Tensor position = file.tensors["position"];
  if (!position.defined() || position.shape() != Shape{2} || position.dtype() != DType::i64) {
    fail(path, "is damaged: it has no position");
  }
  file.tensors.erase("position");
  std::erase_if(file.metadata, [](const auto& entry) { return entry.first.starts_with("spool."); });
  const auto* epoch_and_batch = position.data<const int64_t>();
  Checkpoint checkpoint{.progress = {epoch_and_batch[0], epoch_and_batch[1], {}, std::move(file.metadata)}};
  constexpr std::string_view extra = "extra.";
  for (const auto& [name, tensor] : file.tensors) {
    (name.starts_with(extra) ? checkpoint.progress.extra[name.substr(extra.size())]
                             : checkpoint.tensors[name]) = tensor;
  }
  return checkpoint;
}

void restore(const std::string& path, StateDict saved, const io::Training& training) {
  if (training.optimizer != nullptr) match_saved_state(*training.optimizer, saved, "optimizer.");
  StateDict target = tensors_of(training);
  if (training.optimizer != nullptr) {
    target["random_state"] = random_state();
  } else {
    std::erase_if(saved, [&](const auto& entry) {
      return !entry.first.starts_with("model.") &&
             (training.more.empty() || !entry.first.starts_with("more."));
    });
  }
  load_state(path, target, saved);
}

io::Training training_of(const FitRun& run, const io::CheckpointOptions& options) {
  return {run.model(), &run.optimizer(), run.schedule(), options.more};
}

/// A step can have a finite loss and still spoil the weights, and those must not replace good ones.
void require_finite_weights(const std::string& path, const nn::Module& model) {
  for (const auto& [name, weights] : model.named_parameters()) {
    if (!holds_non_finite(weights)) continue;
    fail(path, "is left as it was, since the parameter {} now holds NaN or inf", excerpt(name));
  }
}

/// Some tensors, such as masks, hold inf by design. So the earlier file says which must be finite.
void keep_good_checkpoint(const std::string& path, StateDict tensors) {
  std::erase_if(tensors, [](const auto& entry) { return !holds_non_finite(entry.second); });
  if (tensors.empty()) return;
  StateDict earlier;
  try {
    earlier = read_checkpoint(path).tensors;
  } catch (const Error&) {
    return;  // There is none to keep.
  }
  for (const auto& [name, values] : earlier) {
    if (!tensors.contains(name) || holds_non_finite(values)) continue;
    fail(path, "is left as it was, since {} now holds NaN or inf; look for huge values in the data",
         excerpt(name));
  }
}

void resume(FitRun& run, const std::string& path, const io::CheckpointOptions& options) {
  Checkpoint checkpoint = read_checkpoint(path);
  for (const auto& [key, value] : options.metadata) {
    if (const std::string& saved = checkpoint.progress.metadata[key]; saved != value) {
      fail(path, "is from another run: its {} is {}, not {}", excerpt(key), excerpt(saved), excerpt(value));
    }
  }
  run.resume(checkpoint.progress.epoch, checkpoint.progress.batch, checkpoint.progress.extra);
  restore(path, checkpoint.tensors, training_of(run, options));
}

}  // namespace
}  // namespace spool::detail

namespace spool::io {

using namespace detail;

void save_checkpoint(const std::string& path, const Training& training, const Progress& progress) {
  for (const auto& entry : progress.metadata) {
    if (entry.first.starts_with("spool.")) fail(path, "the metadata key {} is taken", excerpt(entry.first));
  }
  SafetensorsFile file{tensors_of(training), progress.metadata};
  keep_good_checkpoint(path, file.tensors);
  add_all(file.tensors, "extra.", progress.extra);
  file.tensors["random_state"] = random_state();
  file.tensors["position"] = tensor({progress.epoch, progress.batch});
  file.metadata[version_key] = checkpoint_version;
  file.metadata[checksum_key] = checksum(path, file);
  save_safetensors(path, file.tensors, file.metadata);
}

Progress load_checkpoint(const std::string& path, const Training& training) {
  Checkpoint checkpoint = read_checkpoint(path);
  restore(path, checkpoint.tensors, training);
  return std::move(checkpoint.progress);
}

Callback checkpoints(const std::string& path, const CheckpointOptions& options) {
  if (options.every_epochs < 0 || options.every_batches < 0) {
    fail("checkpoints", "every_epochs and every_batches must not be negative, got {} and {}",
         options.every_epochs, options.every_batches);
  }
  const auto save = [=](const FitRun& run) {
    require_finite_weights(path, run.model());
    if (run.is_leader())
      save_checkpoint(path, training_of(run, options),
                      {run.epoch(), run.batch(), run.state_dict(), options.metadata});
  };
  const auto start = [=](FitRun& run) {
    if (std::error_code unreachable;
        options.resume && std::filesystem::exists(detail::system_path(path), unreachable))
      resume(run, path, options);
    // A path that cannot be written is better found now than after the first epoch.
    if (run.is_leader()) const AtomicFile probe(path);
  };
  const auto save_every = [=](int64_t period, int64_t (FitRun::*count)() const) {
    return [=](FitRun& run) {
      if (period > 0 && (run.*count)() % period == 0) save(run);
    };
  };
  return {.on_start = start,
          .on_batch_end = save_every(options.every_batches, &FitRun::batch),
          .on_epoch_end = save_every(options.every_epochs, &FitRun::epoch),
          .on_end = save};
}

}  // namespace spool::io
