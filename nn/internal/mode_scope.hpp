#pragma once
#include <spool/nn/module.hpp>

namespace spool::detail {

/// At the end of the scope, gives each of a model's modules the training flag that it had.
class ModeScope {
 public:
  explicit ModeScope(const nn::Module& model) {
    for (const nn::NamedModule& entry : model.named_modules())
      flags_.emplace_back(entry.module, entry.module->is_training());
  }
  ModeScope(const nn::Module& model, bool training) : ModeScope(model) { model.train(training); }
  ~ModeScope() {
    for (const auto& [module, flag] : flags_) module->train(flag);  // Parents come before their children.
  }
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;

 private:
  std::vector<std::pair<const nn::Module*, bool>> flags_;
};

}  // namespace spool::detail
