#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/optim/average.hpp>

#include "core/internal/dtypes.hpp"
#include "core/internal/warn.hpp"
#include "nn/modules/option_checks.hpp"

namespace spool::detail {

optim::AverageOptions checked_average(const optim::AverageOptions& options) {
  if (options.decay) require_probability("AveragedModel", "decay", *options.decay);
  return options;
}

void update_average(const nn::Module& average, const Tensor& count, const nn::Module& model,
                    const optim::AverageOptions& options) {
  constexpr const char* who = "AveragedModel";
  const NoGrad no_grad;
  const auto tensors_in = [](const nn::Module& module) {
    std::vector<nn::NamedTensor> all = module.named_parameters();
    for (const nn::NamedTensor& buffer : module.named_buffers()) all.push_back(buffer);
    return all;
  };
  const std::vector<nn::NamedTensor> kept = tensors_in(average), given = tensors_in(model);
  if (kept.size() != given.size())
    fail(who, "has {} tensors, but the model has {}", kept.size(), given.size());
  for (size_t i = 0; i < kept.size(); ++i) {
    if (kept[i].name == given[i].name && kept[i].tensor.shape() == given[i].tensor.shape()) continue;
    fail(who, "has \"{}\" as {}, where the model has \"{}\" as {}", kept[i].name, kept[i].tensor.shape(),
         given[i].name, given[i].tensor.shape());
  }
  const size_t averaged = options.use_buffers ? kept.size() : average.parameters().size();
  const Tensor earlier = count.to(DType::f64);
  const Tensor weight = options.decay ? full_like(earlier, 1 - *options.decay) : 1 / (earlier + 1);
  const Tensor is_first = eq(count, 0);
  for (size_t i = 0; i < kept.size(); ++i) {
    const Tensor& mean = kept[i].tensor;
    if (mean.is_sparse()) continue;
    const Device device = mean.device();
    const Tensor value = given[i].tensor.to(mean.dtype()).to(device);
    if (i >= averaged || !is_floating(mean.dtype())) {
      mean.copy_(value);
      continue;
    }
    if (is_half(mean.dtype()))
      warn(who, "small updates are lost in {}; call to(DType::f32) on the average", mean.dtype());
    mean.copy_(where(is_first.to(device), value, lerp(mean, value, weight.to(mean.dtype()).to(device))));
  }
  add_(count, 1);
}

}  // namespace spool::detail
