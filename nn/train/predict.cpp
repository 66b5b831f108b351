#include <spool/core/settings.hpp>
#include <spool/nn/fit.hpp>
#include <spool/ops/views.hpp>

#include "nn/modules/mode_scope.hpp"
#include "nn/modules/option_checks.hpp"

namespace spool {

Tensor predict(const nn::Module& model, const Tensor& x, int64_t batch_size) {
  detail::require_at_least("predict", "batch_size", batch_size, 1);
  const NoGrad no_grad;
  const detail::ModeScope evaluation(model, false);
  if (x.size(0) <= batch_size) return model(x);
  std::vector<Tensor> outputs;
  for (int64_t row = 0; row < x.size(0); row += batch_size)
    outputs.push_back(model(slice(x, 0, row, row + batch_size)));
  return cat(outputs);
}

}  // namespace spool
