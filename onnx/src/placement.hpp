// Values that follow from shapes and constants are known on the host, also while a step is recorded. They
// keep the file's dtypes, and go to the model's dtype and device only where they meet other values.
#pragma once
#include <array>
#include <mutex>

#include "core/internal/context.hpp"
#include "onnx/src/graph.hpp"

namespace spool::detail::onnx {

/// While one lives, ops run at once, and no recording sees them.
class OnHost {
  ScopedValue<Recorder*> recorder_{context.recorder, nullptr};
  ScopedValue<Observer*> observer_{context.observer, nullptr};
  ScopedValue<Device> device_{context.device, Device::cpu};
  ScopedValue<bool> values_were_read_{context.values_were_read, context.values_were_read};
};

/// Promises that nobody will write to this memory.
void seal(const Tensor& tensor);
/// A sealed copy of `count` values.
Tensor known_vector(const void* values, size_t count, DType from, DType to);

enum class Origin : uint8_t { computed, buffer, host, constant };

/// Where a value of the graph lies.
struct Source {
  bool is_known() const { return origin >= Origin::host; }
  const Tensor* tensor = nullptr;
  Origin origin = Origin::computed;
};

/// A model's constants in other dtypes and on other devices.
struct ConvertedConstants {
  std::mutex mutex;
  std::map<std::tuple<const Tensor*, DType, Device>, Tensor> tensors;
};

/// Thrown by a node that is tried on loading, and whose result is better made in each run.
struct TooLargeToFold {};

/// The model's state in one run.
struct Placement {
  DType dtype_for(DType in_file) const {
    return is_floating(in_file) ? floats[static_cast<size_t>(in_file)] : in_file;
  }
  /// The value, fit for an op.
  Tensor placed(const Source& source) const;
  void require_size(const Ints& shape) const;

  int64_t max_elements;
  Device device = Device::cpu;
  std::array<DType, 4> floats = {DType::f32, DType::f64, DType::f16, DType::bf16};
  bool is_training = false;
  bool is_trial = false;
  ConvertedConstants* converted = nullptr;
};

}  // namespace spool::detail::onnx
