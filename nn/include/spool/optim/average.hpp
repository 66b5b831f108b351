// A running average of a model's weights. See docs/reference/modules.md.
#pragma once
#include <spool/nn/module.hpp>
#include <spool/ops/create.hpp>

#include <optional>

namespace spool::optim {

/// The options of AveragedModel.
struct AverageOptions {
  /// The share of the average that each update keeps (EMA). Without one, all updates weigh the same (SWA).
  std::optional<double> decay = {};
  bool use_buffers = false;  ///< Average floating buffers too, where otherwise they are copied.
};

}  // namespace spool::optim

namespace spool::detail {
optim::AverageOptions checked_average(const optim::AverageOptions& options);
void update_average(const nn::Module& average, const Tensor& count, const nn::Module& model,
                    const optim::AverageOptions& options);
}  // namespace spool::detail

namespace spool::optim {

/// A frozen clone of a model, which follows it.
template <class Model>
class AveragedModel : public nn::Layer<AveragedModel<Model>> {
 public:
  explicit AveragedModel(const Model& model, const AverageOptions& options = {})
      : module(model.clone()), options_(detail::checked_average(options)) {
    module.requires_grad_(false);
  }

  /// The first call copies. May be part of a compiled step.
  void update_parameters(const nn::Module& model) const {
    detail::update_average(module, n_averaged, model, options_);
  }

  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  template <class... Arguments>
  auto forward(const Arguments&... arguments) const
      -> decltype(std::declval<Model&>().forward(arguments...)) {
    return const_cast<Model&>(module)(arguments...);
  }
  void members(nn::Members& members) override {
    members.buffer("n_averaged", n_averaged);
    members.child("module", module);
  }

  Model module;  ///< The frozen clone that holds the average.
  /// How many updates it has had.
  Tensor n_averaged = zeros({}, DType::i64);

 private:
  AverageOptions options_;
};

}  // namespace spool::optim
