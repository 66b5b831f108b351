#include "targets/c/tensors.hpp"

#include <algorithm>

#include "core/internal/random_state.hpp"
#include "core/internal/tensor_impl.hpp"
#include "ops/internal/updates.hpp"
#include "targets/c/text.hpp"

namespace spool::detail::c {
namespace {

constexpr int64_t most_tensor_bytes = int64_t{64} << 20;

bool outlasts_calls(const Buffer& buffer) {
  return buffer.kind == Buffer::Kind::lasting || buffer.kind == Buffer::Kind::random_state;
}

/// With a prefix, it can be no keyword and no macro.
std::string member_name(std::string name) {
  name.resize(std::min<size_t>(name.size(), 48));
  std::ranges::replace_if(
      name,
      [](char letter) {
        return !is_word({&letter, 1});
      },
      '_');
  return "t_" + name;
}

/// Of the update's results after the parameter.
std::vector<const char*> state_names(UpdateRule rule) {
  switch (rule) {
    case UpdateRule::sgd_momentum: return {"momentum", "steps"};
    case UpdateRule::adam: return {"exp_avg", "exp_avg_sq", "steps"};
    case UpdateRule::adagrad: return {"sum", "steps"};
    case UpdateRule::rmsprop: return {"square_avg", "momentum", "grad_avg"};
    default: return {};
  }
}

}  // namespace

uint64_t hashed(std::string_view bytes, uint64_t hash) {
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return hash;
}

Tensors::Tensors(const std::vector<Function>& functions, const std::map<std::string, Tensor>& named)
    : named_(named) {
  Found found = find(functions);
  for (const Function& function : functions) note_updates(function.graph, found);
  hash_and_check(found);
  for (const Key& key : found.order) {
    if (!variable_storages_.contains(key.first)) continue;
    Array& array = found.arrays.at(key);
    if (array.is_rate) {
      homes_[key] = {{"state->lr", rate_count()}, array.begin};
      rates_.push_back(*reinterpret_cast<const double*>(array.data + array.begin));
      rate_storages_.push_back(key.first);
    } else {
      array.storage = key.first;
      array.name = unique_name(key.first == nullptr ? "random"
                               : array.name.empty() ? "variable"
                                                    : array.name);
      homes_[key] = {{"state->" + array.name}, array.begin};
      variables_.push_back(array);
    }
  }
  if (!rates_.empty()) {
    variables_.insert(variables_.begin(), {reinterpret_cast<const std::byte*>(rates_.data()),
                                           DType::f64,
                                           0,
                                           8 * rate_count(),
                                           "lr",
                                           {rate_count()},
                                           true});
  }
  // The widest come first, so that no compiler pads between them.
  std::ranges::stable_sort(variables_, std::greater(),
                           [](const Array& array) { return size_of(array.dtype); });
}

Tensors::Found Tensors::find(const std::vector<Function>& functions) const {
  Found found;
  const auto widen = [](Array& array, int64_t offset, const Operand& type) {
    array.begin = std::min(array.begin, offset);
    array.end = std::max(array.end, offset + type.span_bytes());
    if (type.contiguous && type.numel > array.shape.numel()) array.shape = type.shape;
  };
  for (const Function& function : functions) {
    for_each_value(function.graph, [&](const Value& value) {
      const Buffer& buffer = function.graph.buffers[value.buffer];
      if (!outlasts_calls(buffer) || value.type.numel == 0) return;
      const Key key{buffer.storage.get(), value.type.dtype};
      const std::byte* data =
          buffer.storage ? buffer.storage->data : reinterpret_cast<std::byte*>(random_state_data());
      const auto [entry, is_new] =
          found.arrays.try_emplace(key, Array{data, key.second, value.offset, value.offset, "", {1}});
      if (is_new) found.order.push_back(key);
      widen(entry->second, value.offset, value.type);
    });
  }
  for (const auto& [name, tensor] : named_) {
    const TensorImpl& self = impl(tensor);
    const auto entry = found.arrays.find({self.storage.get(), self.type.dtype});
    if (entry == found.arrays.end() || self.type.numel == 0) continue;
    Array& array = entry->second;
    widen(array, self.offset, self.type);
    if (array.name.empty() && self.type.numel == array.count()) array.name = member_name(name);
  }
  return found;
}

void Tensors::note_updates(const Graph& graph, Found& found) {
  const auto array_of = [&](const Value& value) {
    const Buffer& buffer = graph.buffers[value.buffer];
    const auto entry = found.arrays.find({buffer.storage.get(), value.type.dtype});
    return outlasts_calls(buffer) && entry != found.arrays.end() ? &entry->second : nullptr;
  };
  for (const Instruction& instruction : graph.code) {
    for (const Value& result : instruction.results) {
      if (result.present() && array_of(result) != nullptr)
        variable_storages_.insert(graph.buffers[result.buffer].storage.get());
    }
    if (!is_dense_update(*instruction.op)) continue;
    const Value& rate = instruction.inputs[instruction.op->updates + 1];
    if (Array* array = array_of(rate); array != nullptr && array->count() == 1) {
      array->is_rate = true;
      variable_storages_.insert(graph.buffers[rate.buffer].storage.get());
    }
    Array* parameter = array_of(instruction.results[0]);
    if (parameter == nullptr) continue;
    if (parameter->name.empty()) parameter->name = fmt::format("parameter{}", ++unnamed_parameters_);
    const std::vector<const char*> names = state_names(instruction.attrs.as<UpdateAttrs>().rule);
    for (size_t i = 0; i < names.size(); ++i) {
      Array* state = array_of(instruction.results[i + 1]);
      if (state != nullptr && state->name.empty()) state->name = parameter->name + "_" + names[i];
    }
  }
}

void Tensors::hash_and_check(const Found& found) {
  int64_t total = 0;
  std::vector<std::pair<const std::byte*, const Key*>> by_address;
  for (const auto& [key, array] : found.arrays) {
    total += array.end - array.begin;
    by_address.emplace_back(array.data + array.begin, &key);
  }
  if (total > most_tensor_bytes)
    fail(who, "the tensors may take up to {} bytes, got {}", most_tensor_bytes, total);
  // Borrowed tensors can overlap, and would become separate arrays.
  std::ranges::sort(by_address);
  const std::byte* end = nullptr;
  const std::byte* variable_end = nullptr;
  for (const auto& [start, key] : by_address) {
    const Array& array = found.arrays.at(*key);
    const bool is_variable = variable_storages_.contains(key->first);
    if (std::less()(start, is_variable ? end : variable_end)) {
      fail(who, "a tensor of shape {} shares memory with another, and a step writes to one of them",
           array.shape);
    }
    end = std::max(end, array.data + array.end, std::less());
    if (is_variable) variable_end = array.data + array.end;
  }

  uint64_t variables = hashed("");
  uint64_t frozen = 0;
  for (const Key& key : found.order) {
    const Array& array = found.arrays.at(key);
    const std::string type = fmt::format("{} {};", array.dtype, array.count());
    if (variable_storages_.contains(key.first)) {
      variables = hashed(key.first == nullptr || array.is_rate ? "" : array.bytes(), hashed(type, variables));
    } else if (!key.first->constant) {
      frozen += hashed(array.bytes(), hashed(type));
    }
  }
  hash_ = variables + frozen;
}

bool Tensors::is_frozen(const Buffer& buffer) const {
  return buffer.kind == Buffer::Kind::lasting && !variable_storages_.contains(buffer.storage.get());
}

void Tensors::add_constants(const std::vector<Function>& functions) {
  Found found = find(functions);
  std::map<std::pair<DType, std::string_view>, std::string> names;
  for (const Key& key : found.order) {
    if (variable_storages_.contains(key.first)) continue;
    Array& array = found.arrays.at(key);
    std::string& name = names[{array.dtype, array.bytes()}];
    if (name.empty()) {
      name = array.name = unique_name(array.name.empty() ? "constant" : array.name);
      constants_.push_back(array);
    }
    homes_[key] = {{name}, array.begin};
  }
}

std::string Tensors::unique_name(const std::string& wish) {
  std::string name = wish;
  while (!names_.insert(name).second) name = fmt::format("{}_{}", wish, ++suffixes_[wish] + 1);
  return name;
}

Place Tensors::place_of(const Buffer& buffer, const Value& value) const {
  const auto& [place, begin] = homes_.at({buffer.storage.get(), value.type.dtype});
  return {place.array, place.first + (value.offset - begin) / size_of(value.type.dtype)};
}

std::optional<Place> Tensors::place_of(const Tensor& tensor) const {
  const TensorImpl& self = impl(tensor);
  if (self.type.numel == 0 || !homes_.contains({self.storage.get(), self.type.dtype})) return std::nullopt;
  return place_of({.storage = self.storage}, {0, self.offset, self.type});
}

}  // namespace spool::detail::c
