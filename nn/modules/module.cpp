#ifndef _MSC_VER
#include <cxxabi.h>
#endif

#include <spool/core/settings.hpp>
#include <spool/nn/module.hpp>

#include <cstdlib>
#include <cstring>
#include <ostream>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/internal/context.hpp"
#include "core/internal/tensor_impl.hpp"
#include "core/internal/variable.hpp"
#include "nn/internal/state.hpp"

namespace spool::nn {

using detail::fail;

namespace {

/// A tensor where it lies in its module, under one of its names.
struct Slot {
  std::string name;
  Tensor* tensor;
  bool is_parameter;
};

/// Everything in and below a module, in PyTorch's order: a module's own tensors come before its children's.
struct Tree {
  explicit Tree(const Module& root) { add("", const_cast<Module&>(root)); }
  void add(const std::string& path, Module& module);

  std::vector<Slot> slots;
  std::vector<NamedModule> modules;
};

/// What one module's members() names.
struct OwnMembers final : Members {
  explicit OwnMembers(Module& module) : owner(module) { module.members(*this); }

  void parameter(std::string_view name, Tensor& tensor) override {
    if (tensor.defined()) slots.push_back({claim(name), &tensor, true});
  }
  void buffer(std::string_view name, Tensor& tensor) override {
    if (tensor.defined()) slots.push_back({claim(name), &tensor, false});
  }
  void child(std::string_view name, Module& module) override {
    if (&module == &owner)
      fail(owner.type_name(), "members() names the module as its own child \"{}\"", name);
    children.push_back({claim(name), &module});
  }
  std::string claim(std::string_view name) {
    if (name.empty()) fail(owner.type_name(), "members() gives an empty name");
    if (!names.emplace(name).second) fail(owner.type_name(), "members() gives the name \"{}\" twice", name);
    return std::string(name);
  }

  const Module& owner;
  std::vector<Slot> slots;
  std::vector<NamedModule> children;
  std::set<std::string> names;
};

void Tree::add(const std::string& path, Module& module) {
  modules.push_back({path, &module});
  const std::string prefix = path.empty() ? path : path + ".";
  const OwnMembers own(module);
  for (const Slot& slot : own.slots) slots.push_back({prefix + slot.name, slot.tensor, slot.is_parameter});
  for (const NamedModule& child : own.children) add(prefix + child.name, *child.module);
}

std::vector<NamedTensor> distinct_tensors(const Module& module, bool parameters) {
  std::vector<NamedTensor> found;
  std::unordered_set<const void*> seen;
  for (const Slot& slot : Tree(module).slots) {
    if (slot.is_parameter == parameters && seen.insert(&detail::impl(*slot.tensor)).second) {
      found.push_back({slot.name, *slot.tensor});
    }
  }
  return found;
}

std::vector<Tensor> without_names(const std::vector<NamedTensor>& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const NamedTensor& entry : named) tensors.push_back(entry.tensor);
  return tensors;
}

/// Without namespaces.
std::string short_name(const std::type_info& type) {
#ifdef _MSC_VER
  const std::string name = std::strchr(type.name(), ' ') + 1;  // After "class" or "struct".
#else
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = demangled ? demangled.get() : type.name();
#endif
  const size_t scope = name.rfind("::", name.back() == '>' ? name.find('<') : std::string::npos);
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

/// The tensors that to() may convert.
std::vector<Slot> convertible_slots(const Module& module) {
  if (detail::recording()) fail("Module::to", "cannot convert a module inside a compiled step");
  std::vector<Slot> slots = Tree(module).slots;
  for (const Slot& slot : slots) {
    if (!slot.tensor->is_leaf()) fail("Module::to", "\"{}\" is the result of an op; detach() it", slot.name);
  }
  return slots;
}

std::string describe(const Module& module, const std::string& indent) {
  std::string text = module.type_name() + "(" + module.settings();
  const std::vector<NamedModule> children = module.named_children();
  for (const NamedModule& child : children) {
    text += fmt::format("\n{}  ({}): {}", indent, child.name, describe(*child.module, indent + "  "));
  }
  return text + (children.empty() ? ")" : "\n" + indent + ")");
}

}  // namespace

Module::Module() : training_(std::make_shared<bool>(true)), revision_(detail::new_revision()) {}
Module::Module(const Module& other) noexcept = default;
// NOLINTNEXTLINE(performance-move-constructor-init): the flag stays shared with `other`
Module::Module(Module&& other) noexcept : training_(other.training_), revision_(std::move(other.revision_)) {}
Module& Module::operator=(const Module& other) noexcept = default;
Module::~Module() = default;

std::string Module::settings() const { return {}; }
std::string Module::type_name() const { return short_name(typeid(*this)); }

std::vector<Tensor> Module::parameters() const { return without_names(named_parameters()); }
std::vector<NamedTensor> Module::named_parameters() const { return distinct_tensors(*this, true); }
std::vector<Tensor> Module::buffers() const { return without_names(named_buffers()); }
std::vector<NamedTensor> Module::named_buffers() const { return distinct_tensors(*this, false); }
std::vector<NamedModule> Module::named_children() const {
  return OwnMembers(const_cast<Module&>(*this)).children;
}
std::vector<NamedModule> Module::named_modules() const { return Tree(*this).modules; }

Module& Module::get_submodule(std::string_view path) const {
  const Module* nearest = this;
  for (const NamedModule& entry : named_modules()) {
    if (entry.name == path) return *entry.module;
    if (path.starts_with(entry.name + ".")) nearest = entry.module;
  }
  std::string names;
  for (const NamedModule& child : nearest->named_children())
    names += (names.empty() ? "" : ", ") + child.name;
  fail(type_name(), "has no module \"{}\"; the {} on the way has the children [{}]", path,
       nearest->type_name(), names);
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const Slot& slot : Tree(*this).slots) {
    if (!state.emplace(slot.name, slot.tensor->detach()).second) {
      fail(type_name(), "two tensors have the key \"{}\"", slot.name);
    }
  }
  return state;
}

void Module::note_use() const { detail::depend_on(revision_); }

bool Module::is_training() const {
  note_use();
  return detail::read_flag(training_);
}

void Module::train(bool on) const {
  for (const NamedModule& entry : named_modules()) detail::write_flag(entry.module->training_, on);
}

void Module::zero_grad() const {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

void Module::requires_grad_(bool on) const {
  const std::vector<NamedTensor> all = named_parameters();
  for (const auto& [name, tensor] : all) {
    if (!tensor.is_leaf() || (on && !is_floating(tensor.dtype()))) {
      fail("Module::requires_grad_", "\"{}\" is not a floating leaf", name);
    }
  }
  for (const NamedTensor& entry : all) entry.tensor.requires_grad_(on);
}

Module& Module::to(DType dtype) {
  detail::require_floating("Module::to", dtype);
  for (const Slot& slot : convertible_slots(*this)) {
    if (is_floating(slot.tensor->dtype()))
      detail::convert_in_place(*slot.tensor, dtype, slot.tensor->device());
  }
  return *this;
}

Module& Module::to(Device device) {
  for (const Slot& slot : convertible_slots(*this))
    detail::convert_in_place(*slot.tensor, slot.tensor->dtype(), device);
  return *this;
}

void Module::unshare(const Module& original) {
  const NoGrad no_grad;
  const Tree tree(*this);
  // Through a pointer or a reference, the copy reaches the original's own members, which must stay as they
  // are.
  const Tree source(original);
  std::unordered_set<const void*> originals;
  for (const Slot& slot : source.slots) originals.insert(slot.tensor);
  for (const NamedModule& entry : source.modules) originals.insert(entry.module);
  const auto require_own = [&](const void* member, const std::string& name) {
    if (originals.contains(member)) {
      fail(type_name(), "clone() needs \"{}\" to be held by value, not through a pointer or a reference",
           name);
    }
  };
  for (const NamedModule& entry : tree.modules) require_own(entry.module, entry.name);
  for (const Slot& slot : tree.slots) require_own(slot.tensor, slot.name);

  std::unordered_map<const void*, Tensor> tensors;
  for (const Slot& slot : tree.slots) {
    Tensor& copy = tensors[&detail::impl(*slot.tensor)];
    if (!copy.defined()) {
      copy = slot.tensor->clone();
      if (slot.is_parameter && slot.tensor->requires_grad()) copy.requires_grad_();
    }
    *slot.tensor = copy;
  }
  std::unordered_map<const void*, std::shared_ptr<bool>> flags;
  for (const NamedModule& entry : tree.modules) {
    std::shared_ptr<bool>& copy = flags[entry.module->training_.get()];
    if (!copy) copy = std::make_shared<bool>(entry.module->is_training());
    entry.module->training_ = copy;
    entry.module->revision_ = detail::new_revision();
  }
}

void Module::require_exact_type(const std::type_info& type) const {
  if (typeid(*this) == type) return;
  fail(type_name(), "a copy would be a mere {0}; derive from nn::Layer<{1}> and hold the {0} as a member",
       short_name(type), type_name());
}

void Module::refuse_cast(const std::type_info& type) const {
  fail("Module::as", "the module is a {}, not a {}", type_name(), short_name(type));
}

void Module::refuse_call() const {
  fail(type_name(), "has no forward() from one tensor to one; call it through its own type, with as<{}>()",
       type_name());
}

std::string to_string(const Module& module) { return describe(module, ""); }
std::ostream& operator<<(std::ostream& out, const Module& module) { return out << to_string(module); }

}  // namespace spool::nn
