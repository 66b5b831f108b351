#include <spool/nn/containers.hpp>

#include <fmt/ranges.h>

#include <algorithm>

#include "core/internal/fail.hpp"
#include "core/internal/variable.hpp"

namespace spool::nn {

using detail::fail;

Lambda::Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {
  if (!function_) fail("Lambda", "got no function");
}

Tensor Lambda::forward(const Tensor& x) const { return function_(x); }

AnyModule::AnyModule(const Module& module) : module_(module.new_copy()) {}
AnyModule::AnyModule(const AnyModule& other) : AnyModule(*other) {}
AnyModule::~AnyModule() = default;

AnyModule& AnyModule::operator=(const AnyModule& other) {
  module_.reset(other->new_copy());
  return *this;
}

ModuleSequence::ModuleSequence() : revision_(detail::new_revision()) {}

ModuleSequence::ModuleSequence(std::initializer_list<AnyModule> layers) : ModuleSequence() {
  for (const AnyModule& layer : layers) push_back(layer);
}

void ModuleSequence::push_back(const AnyModule& layer) { push_back(std::to_string(size()), layer); }

void ModuleSequence::push_back(const std::string& name, const AnyModule& layer) {
  if (name.empty() || std::find(names_.begin(), names_.end(), name) != names_.end()) {
    fail("push_back", "a layer's name must be new and not empty, got \"{}\"", name);
  }
  layers_.push_back(layer);
  names_.push_back(name);
  revision_ = detail::new_revision();
}

void ModuleSequence::replace(int64_t index, const AnyModule& layer) {
  layers_[position(index)] = layer;
  revision_ = detail::new_revision();
}

int64_t ModuleSequence::size() const {
  detail::depend_on(revision_);
  return static_cast<int64_t>(layers_.size());
}

Module& ModuleSequence::operator[](int64_t index) const { return *layers_[position(index)]; }

Module& ModuleSequence::operator[](std::string_view name) const {
  const int64_t index = std::find(names_.begin(), names_.end(), name) - names_.begin();
  if (index == size())
    fail("layer list", "has no layer \"{}\", only [{}]", name, fmt::format("{}", fmt::join(names_, ", ")));
  return (*this)[index];
}

size_t ModuleSequence::position(int64_t index) const {
  if (index < -size() || index >= size())
    fail("layer list", "index {} is out of range for {} layers", index, size());
  return static_cast<size_t>(index < 0 ? index + size() : index);
}

void ModuleSequence::show(Members& members) {
  detail::depend_on(revision_);
  for (size_t i = 0; i < layers_.size(); ++i) members.child(names_[i], *layers_[i]);
}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor y = x;
  for (const Module& layer : *this) y = layer(y);
  return y;
}

}  // namespace spool::nn
