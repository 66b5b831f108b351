// Which keys of a state go into a module, and which may be left out.
#include <spool/core/settings.hpp>
#include <spool/nn/module.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>

#include "core/internal/context.hpp"
#include "core/internal/tensor_impl.hpp"
#include "core/internal/warn.hpp"
#include "nn/internal/state.hpp"

namespace spool::detail {
namespace {

/// Equal for the names of a tied weight.
auto place_of(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  return std::tuple(self.storage.get(), self.offset,
                    std::vector<int64_t>(self.type.shape.begin(), self.type.shape.end()),
                    std::vector<int64_t>(self.type.strides.begin(), self.type.strides.end()));
}

/// Weights from other libraries come without this count, which only a plain average uses.
bool is_batch_count(const std::string& key) { return ("." + key).ends_with(".num_batches_tracked"); }

/// False for what load_state() will refuse.
bool values_differ(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined() || a.is_sparse() || b.is_sparse() || a.shape() != b.shape()) return false;
  if (recording() || place_of(a) == place_of(b)) return false;
  const NoGrad no_grad;
  const Tensor first = a.to(Device::cpu);
  const Tensor second = b.to(Device::cpu);
  return any(ne(first, second) & (eq(first, first) | eq(second, second))).item<bool>();
}

}  // namespace

LoadReport load_weights(const char* who, StateDict target, const StateDict& source, bool strict,
                        const StateReader& read) {
  const auto values_at = [&](const std::string& key) {
    if (!read) return source.at(key);
    Tensor values = empty(source.at(key).shape(), source.at(key).dtype());
    read(key, values);
    return values;
  };
  std::map<decltype(place_of(Tensor())), std::string> loaded_from;
  for (const auto& [key, tensor] : target) {
    if (!source.contains(key)) continue;
    std::string& earlier = loaded_from[place_of(tensor)];
    if (!earlier.empty() && values_differ(values_at(earlier), values_at(key))) {
      warn(who, "\"{}\" and \"{}\" are tied in the model, but differ in the state; the second is kept",
           earlier, key);
    }
    earlier = key;
  }
  if (!strict && loaded_from.empty() && !target.empty()) {
    warn(who, "no key matches, so nothing was loaded: the model has keys such as \"{}\", and the state {}",
         target.begin()->first, source.empty() ? "none" : "such as \"" + source.begin()->first + "\"");
  }
  std::erase_if(target, [&](const auto& entry) {
    return !source.contains(entry.first) &&
           (is_batch_count(entry.first) || loaded_from.contains(place_of(entry.second)));
  });
  load_state(who, target, source, strict, read);

  LoadReport report;
  for (const auto& entry : target) {
    if (!source.contains(entry.first)) report.missing.push_back(entry.first);
  }
  for (const auto& entry : source) {
    if (!target.contains(entry.first)) report.unexpected.push_back(entry.first);
  }
  return report;
}

}  // namespace spool::detail

namespace spool::nn {

void Module::load_state_dict(const StateDict& state, LoadOptions options) const {
  detail::load_weights("load_state_dict", state_dict(), state, options.strict);
}

LoadReport Module::load_matching(const StateDict& state) const {
  return detail::load_weights("load_matching", state_dict(), state, false);
}

}  // namespace spool::nn
