#include "nn/internal/state.hpp"

#include <spool/core/settings.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/reduce.hpp>

#include <unordered_set>

#include "core/internal/apply.hpp"

namespace spool::detail {
namespace {

/// What keeps `source` out of `target`; empty if nothing does.
std::string mismatch(const Tensor& target, const Tensor& source) {
  if (!source.defined()) return "is undefined";
  if (source.shape() != target.shape()) {
    return fmt::format("has shape {}, but {} is needed", source.shape(), target.shape());
  }
  if (target.is_sparse()) return "belongs to a sparse tensor, which cannot be overwritten";
  if (source.is_sparse()) return "is sparse; call to_dense()";
  return {};
}

}  // namespace

void load_state(const std::string& who, const StateDict& target, const StateDict& source, bool strict,
                const StateReader& read) {
  const NoGrad no_grad;
  std::string faults;
  std::vector<std::pair<Tensor, Tensor>> copies;
  std::unordered_set<const Storage*> written;
  for (const auto& [key, tensor] : target) {
    const auto found = source.find(key);
    if (found == source.end()) {
      if (strict) faults += fmt::format("\n  missing key \"{}\"", key);
    } else if (const std::string fault = mismatch(tensor, found->second); !fault.empty()) {
      faults += fmt::format("\n  key \"{}\" {}", key, fault);
    } else {
      check_writable(who.c_str(), tensor, {found->second});
      copies.emplace_back(tensor, found->second);
      written.insert(impl(tensor).storage.get());
    }
  }
  for (const auto& entry : source) {
    if (strict && !target.contains(entry.first)) faults += fmt::format("\n  extra key \"{}\"", entry.first);
  }
  if (!faults.empty()) fail(who, "the state does not fit, so nothing was loaded:{}", faults);
  if (read) {
    for (const auto& [key, tensor] : target) {
      if (source.contains(key)) read(key, tensor);
    }
    return;
  }

  for (auto& [to, from] : copies) {
    // The source may be the target's own tensors under other names.
    from = written.contains(impl(from).storage.get()) ? from.clone() : from;
    from = from.to(to.device());
  }
  for (const auto& [to, from] : copies) to.copy_(from);
}

bool holds_non_finite(const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) || tensor.is_sparse()) return false;
  return !all(isfinite(tensor.detach())).to(Device::cpu).item<bool>();
}

void replace_in_place(const Tensor& tensor, const Tensor& fresh) {
  TensorImpl& self = impl(tensor);
  const TensorImpl& other = impl(fresh);
  self.type = other.type;
  self.storage = other.storage;
  self.offset = other.offset;
  self.parts = other.parts;
  self.history_version = other.history_version;
  self.is_view = false;
}

void convert_in_place(const Tensor& tensor, DType dtype, Device device) {
  if (tensor.dtype() == dtype && tensor.device() == device) return;
  const NoGrad no_grad;
  const Tensor converted = tensor.detach().to(dtype).to(device);
  TensorImpl& self = impl(tensor);
  if (self.grad.defined()) self.grad = self.grad.to(dtype).to(device);
  replace_in_place(tensor, converted);
}

}  // namespace spool::detail
