// An error names the layer that it came from. Its path grows as it passes through the calls of the parents.
#include <spool/nn/module.hpp>

#include <algorithm>

#include "core/internal/fail.hpp"

namespace spool::nn {
namespace {

struct LayerError : Error {
  struct Trace {
    std::string text;    ///< As first thrown.
    std::string type;    ///< Of the layer.
    std::string path;    ///< To the layer from `last`.
    const Module* last;  ///< The outermost module so far. It may have been a temporary, so only compare this.
    std::shared_ptr<bool> flag_of_last;  ///< Which its copies share.
  };
  LayerError(const std::string& message, Trace so_far)
      : Error(message), trace(std::make_shared<Trace>(std::move(so_far))) {}

  std::shared_ptr<const Trace> trace;
};

/// A fault in members() must not hide the error that is on its way.
std::vector<NamedModule> modules_or_none(const Module& module) {
  try {
    return module.named_modules();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Tensor Module::operator()(const Tensor& x) const {
  if (detail::any_recording()) note_use();
  try {
    return call(x);
  } catch (const Error& error) {
    rethrow_with_path(error);
  }
}

void Module::rethrow_with_path(const Error& error) const {
  const auto* inner = dynamic_cast<const LayerError*>(&error);
  if (inner == nullptr) {
    if (typeid(error) != typeid(Error)) throw;  // A program's own type stays what it is.
    throw LayerError(error.what(), {error.what(), type_name(), "", this, training_});
  }
  const LayerError::Trace& trace = *inner->trace;
  const std::vector<NamedModule> modules = modules_or_none(*this);
  auto found = std::ranges::find(modules, trace.last, &NamedModule::module);
  if (found == modules.end()) {
    found = std::ranges::find_if(
        modules, [&](const NamedModule& entry) { return entry.module->training_ == trace.flag_of_last; });
  }
  // What is no member, such as a layer that a lambda captured, has no path, so this module answers for it.
  if (found == modules.end()) throw LayerError(error.what(), {trace.text, type_name(), "", this, training_});
  const std::string path = found->name + (found->name.empty() || trace.path.empty() ? "" : ".") + trace.path;
  throw LayerError(
      path.empty() ? error.what() : fmt::format("{}; in layer \"{}\" ({})", trace.text, path, trace.type),
      {trace.text, trace.type, path, this, training_});
}

}  // namespace spool::nn
