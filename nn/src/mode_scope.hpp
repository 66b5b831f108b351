#pragma once
#include <spool/nn/module.hpp>

namespace spool::detail {

/// Sets a model's training flag, and at the end of the scope gives each of its modules the flag that it had.
class ModeScope {
 public:
  ModeScope(const nn::Module& model, bool training) {
    for (const nn::NamedModule& entry : model.named_modules())
      flags_.emplace_back(entry.module, entry.module->is_training());
    model.train(training);
  }
  ~ModeScope() {
    for (const auto& [module, flag] : flags_) module->train(flag);  // Parents come before their children.
  }
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;

 private:
  std::vector<std::pair<const nn::Module*, bool>> flags_;
};

}  // namespace spool::detail
