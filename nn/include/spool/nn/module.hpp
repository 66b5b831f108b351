// What all layers and models share. See docs/reference/modules.md.
//
//   struct Net : nn::Layer<Net> {
//     nn::Linear hidden{2, 16};
//     Tensor gain = ones({16}).requires_grad_();
//     Tensor forward(const Tensor& x) const { return gain * relu(hidden(x)); }
//     void members(nn::Members& m) override { m.child("hidden", hidden); m.parameter("gain", gain); }
//   };
#pragma once
#include <spool/core/error.hpp>
#include <spool/core/tensor.hpp>

#include <map>
#include <memory>
#include <string_view>
#include <typeinfo>

namespace spool {

/// Tensors by name, as files hold them.
using StateDict = std::map<std::string, Tensor>;

/// The keys that Module::load_matching() left out, sorted.
struct LoadReport {
  std::vector<std::string> missing;     ///< Of the model: these tensors are as they were.
  std::vector<std::string> unexpected;  ///< Of the state.
};

}  // namespace spool

namespace spool::nn {

class Module;

/// Is shown a module's members, under their names in PyTorch's keys. An undefined tensor is left out.
class Members {
 public:
  /// A tensor that is trained.
  virtual void parameter(std::string_view name, Tensor& tensor) = 0;
  /// A tensor that is saved but not trained, such as a running mean.
  virtual void buffer(std::string_view name, Tensor& tensor) = 0;
  virtual void child(std::string_view name, Module& module) = 0;  ///< Names a layer of the module.

 protected:
  ~Members() = default;
};

/// A parameter or buffer, with its key.
struct NamedTensor {
  std::string name;  ///< As in state_dict().
  Tensor tensor;     ///< The module's own, not a copy.
};

/// A layer, with its path.
struct NamedModule {
  std::string name;  ///< Such as "encoder.0".
  Module* module;    ///< Points into the module that was asked.
};

/// The options of Module::load_state_dict().
struct LoadOptions {
  bool strict = true;  ///< False lets missing and extra keys pass. A wrong shape never does.
};

/// Any layer or model; to write one, derive from Layer. As with Tensor, copies share their weights and their
/// training flag, and `const` protects neither. clone() gives a copy that shares nothing.
class Module {
 public:
  virtual ~Module();

  /// Names every parameter, buffer and child. What it leaves out is not trained, saved or cloned.
  virtual void members(Members& members) = 0;
  /// For printing, such as "784, 256".
  virtual std::string settings() const;
  /// "Linear"
  std::string type_name() const;

  /// Refused by a module whose forward() does not map one tensor to one.
  Tensor operator()(const Tensor& x) const;

  /// Children's included, in the order of members(). One that is shared is listed once.
  std::vector<Tensor> parameters() const;
  /// The parameters with their keys.
  std::vector<NamedTensor> named_parameters() const;
  /// The tensors that are saved but not trained, children's included.
  std::vector<Tensor> buffers() const;
  /// The buffers with their keys.
  std::vector<NamedTensor> named_buffers() const;
  /// The layers that it holds itself.
  std::vector<NamedModule> named_children() const;
  /// This module, named "", then all below it, each before its own children.
  std::vector<NamedModule> named_modules() const;
  /// The one of those with this name, such as "encoder.layers.0".
  Module& get_submodule(std::string_view path) const;

  /// Parameters and buffers under all their names. The tensors share memory with the module's.
  StateDict state_dict() const;
  /// Copies the values in, so optimizers and compiled steps stay valid. A mismatch lists every missing, extra
  /// and misshapen key, and changes nothing. Tied weights need one of their names, and batch norm no count.
  void load_state_dict(const StateDict& state, LoadOptions options = {}) const;
  /// As with `{.strict = false}`. Both warn if no key matches.
  LoadReport load_matching(const StateDict& state) const;

  /// Whether it is in training mode.
  bool is_training() const;
  /// Sets the mode of all its layers, which dropout and batch norm follow.
  void train(bool on = true) const;
  /// The same as train(false).
  void eval() const { train(false); }
  /// Makes the gradients undefined.
  void zero_grad() const;
  /// False freezes all parameters.
  void requires_grad_(bool on = true) const;
  /// Converts floating parameters and buffers in place: handles to them stay valid.
  Module& to(DType dtype);
  Module& to(Device device);

  /// Whether it is a T.
  template <class Type>
  bool is() const {
    return dynamic_cast<const Type*>(this) != nullptr;
  }
  /// Refuses a module of another type.
  template <class Type>
  Type& as() {
    if (!is<Type>()) refuse_cast(typeid(Type));
    return static_cast<Type&>(*this);
  }
  template <class Type>
  const Type& as() const {
    return const_cast<Module*>(this)->as<Type>();
  }

 protected:
  Module();
  Module(const Module& other) noexcept;
  /// `other` stays usable. Compiled steps follow the module to its new place, as when a vector grows.
  Module(Module&& other) noexcept;
  Module& operator=(const Module& other) noexcept;

 private:
  template <class>
  friend class Layer;
  friend class AnyModule;

  virtual Tensor call(const Tensor& x) const = 0;
  virtual Module* new_copy() const = 0;
  /// Replaces every tensor and training flag by a copy of its own.
  void unshare(const Module& original);
  void require_exact_type(const std::type_info& type) const;
  [[noreturn]] void refuse_cast(const std::type_info& type) const;
  [[noreturn]] void refuse_call() const;
  /// Makes the step that is being recorded depend on this module's not being replaced.
  void note_use() const;
  /// Throws the error being handled again, with the path from this module to the layer that it came from.
  [[noreturn]] void rethrow_with_path(const Error& error) const;

  std::shared_ptr<bool> training_;
  Tensor revision_;  ///< Changes when another module is assigned to this one, which compiled steps notice.
};

/// The base of a module `Self`, which gives members() and a forward() with any arguments and result.
template <class Self>
class Layer : public Module {
 public:
  /// Calls forward(), and adds the layer's path to an error.
  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) const {
    return run_forward(self(), std::forward<Arguments>(arguments)...);
  }
  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) {
    return run_forward(self(), std::forward<Arguments>(arguments)...);
  }

  /// A deep copy, without gradients. Weights that are shared within the module are shared within the copy.
  Self clone() const {
    require_exact_type(typeid(Self));
    Self copy(self());
    copy.Module::unshare(*this);
    return copy;
  }
  /// Converts in place, as Module::to() does, and keeps the type.
  Self& to(DType dtype) { return static_cast<Self&>(Module::to(dtype)); }
  Self& to(Device device) { return static_cast<Self&>(Module::to(device)); }

 private:
  Self& self() { return static_cast<Self&>(*this); }
  const Self& self() const { return static_cast<const Self&>(*this); }

  template <class Type, class... Arguments>
  static decltype(auto) run_forward(Type& module, Arguments&&... arguments) {
    if (detail::any_recording()) static_cast<const Module&>(module).note_use();
#ifdef __cpp_exceptions
    try {
      return module.forward(std::forward<Arguments>(arguments)...);
    } catch (const Error& error) {
      static_cast<const Module&>(module).rethrow_with_path(error);
    }
#else
    return module.forward(std::forward<Arguments>(arguments)...);
#endif
  }

  Tensor call(const Tensor& x) const final {
    if constexpr (requires(Self & module) { Tensor(module.forward(x)); }) {
      return const_cast<Self&>(self()).forward(x);
    } else {
      refuse_call();
    }
  }
  Module* new_copy() const final {
    require_exact_type(typeid(Self));
    return new Self(self());
  }
};

/// The base of a module without parameters, buffers or children, such as an activation.
template <class Self>
class StatelessLayer : public Layer<Self> {
 public:
  void members(Members& /*members*/) final {}
};

/// The tree of layers with their settings, one on each line.
std::string to_string(const Module& module);
/// Prints what to_string() gives.
std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace spool::nn
