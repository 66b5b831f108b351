#include <spool/autograd/debug.hpp>

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/internal/context.hpp"
#include "core/internal/tensor_impl.hpp"
#include "ops/internal/copy.hpp"

namespace spool {

using namespace detail;

namespace {

/// The first value that is not finite, and its place in row-major order.
std::optional<std::pair<double, ptrdiff_t>> first_nonfinite(const Tensor& tensor) {
  if (!tensor.defined() || !is_floating(tensor.dtype())) return std::nullopt;
  const ScopedValue unobserved(context.observer, nullptr);
  const std::vector<double> values = tensor.to_vector<double>();
  const auto found = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
  if (found == values.end()) return std::nullopt;
  return {{*found, found - values.begin()}};
}

}  // namespace

class DetectAnomaly::Detector final : public Observer {
 public:
  // The steps within a composed op or a rule may pass through infinities on purpose, and so may a fill.
  void ran(const Op& op, Inputs inputs, Inputs results) override {
    if (recording() || context.composing || context.differentiating != nullptr || op.view != nullptr ||
        &op == &fill_op)
      return;
    for (size_t i = 0; i < results.size(); ++i) {
      const auto found = first_nonfinite(results[i]);
      if (!found || (op.auxiliary_results >> std::min<size_t>(i, 31) & 1) != 0) continue;
      std::string shapes;
      for (size_t k = 0; k < inputs.size(); ++k) {
        if (!inputs[k].defined()) continue;
        const bool was_bad = k >= op.updates && !inputs[k].is_same(results[i]) && first_nonfinite(inputs[k]);
        shapes += fmt::format(" {}{}", inputs[k].shape(), was_bad ? " (not finite itself)" : "");
      }
      fail(op.name, "anomaly: its result holds {} at element {}; its inputs:{}", found->first, found->second,
           shapes);
    }
  }

  void differentiated(const Op& op, Inputs input_grads) override {
    for (size_t i = 0; i < input_grads.size() && !recording(); ++i) {
      if (const auto found = first_nonfinite(input_grads[i])) {
        fail(op.name, "anomaly: the gradient of its input {}, of shape {}, holds {} at element {}", i,
             input_grads[i].shape(), found->first, found->second);
      }
    }
  }

 private:
  ScopedValue<Observer*> observing_{context.observer, this};
  ScopedValue<bool> eager_{context.replay_enabled, false};
};

DetectAnomaly::DetectAnomaly() : detector_(std::make_unique<Detector>()) {}
DetectAnomaly::~DetectAnomaly() = default;

}  // namespace spool
