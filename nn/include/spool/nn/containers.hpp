// Modules that hold other modules.
#pragma once
#include <spool/nn/module.hpp>

#include <functional>

namespace spool::nn {

/// A function as a layer. Tensors that it captures are not parameters.
class Lambda : public StatelessLayer<Lambda> {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function);
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;

 private:
  std::function<Tensor(const Tensor&)> function_;
};

/// A copy of a module of any type, or a function of one tensor.
class AnyModule {
 public:
  AnyModule(const Module& module);
  template <class Function>
  requires(!std::is_base_of_v<Module, Function> && std::is_invocable_r_v<Tensor, Function&, const Tensor&>)
      AnyModule(Function function)
      : AnyModule(Lambda(std::move(function))) {}
  AnyModule(const AnyModule& other);
  /// Holds the other module instead.
  AnyModule& operator=(const AnyModule& other);
  /// Keeps the module where it is, so references to a layer outlive push_back(). `other` can then only be
  /// assigned to or destroyed.
  AnyModule(AnyModule&& other) noexcept = default;
  ~AnyModule();

  /// The module that it holds.
  Module& operator*() const { return *module_; }
  /// The module that it holds.
  Module* operator->() const { return module_.get(); }
  /// The module that it holds.
  operator Module&() const { return *module_; }

 private:
  std::unique_ptr<Module> module_;
};

/// What Sequential and ModuleList share. A layer's name is its position, unless one is given.
class ModuleSequence {
 public:
  /// Adds a layer, under its number or a name.
  void push_back(const AnyModule& layer);
  void push_back(const std::string& name, const AnyModule& layer);
  /// Puts another layer at `index`, under the same name.
  void replace(int64_t index, const AnyModule& layer);

  /// The number of layers.
  int64_t size() const;
  /// Checked; a negative index counts from the end. `model[0].as<nn::Linear>()` gives the layer's own type.
  Module& operator[](int64_t index) const;
  Module& operator[](std::string_view name) const;
  /// For loops such as `for (nn::Module& layer : model)`.
  const AnyModule* begin() const { return end() - layers_.size(); }
  /// For range-for.
  const AnyModule* end() const { return layers_.data() + size(); }

 protected:
  ModuleSequence();
  explicit ModuleSequence(std::initializer_list<AnyModule> layers);
  void show(Members& members);

 private:
  size_t position(int64_t index) const;

  std::vector<AnyModule> layers_;
  std::vector<std::string> names_;
  Tensor revision_;  ///< Replaced when the list changes, which compiled steps notice.
};

/// Feeds each layer with the result of the one before.
class Sequential : public Layer<Sequential>, public ModuleSequence {
 public:
  Sequential() = default;
  template <class... Layers>
  requires(std::is_convertible_v<const Layers&, AnyModule>&&...) explicit Sequential(const Layers&... layers)
      : ModuleSequence(std::initializer_list<AnyModule>{AnyModule(layers)...}) {}

  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override { show(members); }
};

/// Layers for another module's forward() to call as it likes.
class ModuleList : public Layer<ModuleList>, public ModuleSequence {
 public:
  ModuleList() = default;
  template <class... Layers>
  requires(std::is_convertible_v<const Layers&, AnyModule>&&...) explicit ModuleList(const Layers&... layers)
      : ModuleSequence(std::initializer_list<AnyModule>{AnyModule(layers)...}) {}

  void members(Members& members) override { show(members); }
};

}  // namespace spool::nn
