// Optimizers, with PyTorch's formulas and defaults. See docs/training.md.
#pragma once
#include <spool/nn/module.hpp>

#include <array>

namespace spool::detail {
struct ParameterGroup;
}

namespace spool::optim {

/// Any optimizer. It can be moved, also from one of the types below, but not copied.
class Optimizer {
 public:
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  ~Optimizer();

  /// Makes the gradients undefined.
  void zero_grad();
  /// Updates each parameter that has a gradient. A step that is refused changes nothing.
  void step();

  /// Of all groups, or of one. Compiled steps follow the change without a new recording.
  void set_lr(double lr);
  void set_lr(int64_t group, double lr);
  /// From a tensor of one element, such as an argument of a compiled step.
  void set_lr(const Tensor& lr);
  double lr(int64_t group = 0) const;

  int64_t group_count() const;
  /// Of all groups, in order.
  std::vector<Tensor> parameters() const;

  /// "param_groups.0.lr", "state.0.exp_avg", "state.0.step" and so on. The tensors share memory with the
  /// optimizer's. Options other than the rate are not among them.
  StateDict state_dict() const;
  /// Copies the values in. A mismatch lists every key at fault, and changes nothing.
  void load_state_dict(const StateDict& state);

 protected:
  explicit Optimizer(const char* name);
  void add_group(const std::vector<Tensor>& parameters, double lr, detail::ParameterGroup group);

 private:
  friend class Schedule;
  /// Refuses an optimizer that was moved from.
  const std::vector<detail::ParameterGroup>& groups() const;
  const Tensor& rate(int64_t group) const;

  const char* name_;
  std::vector<detail::ParameterGroup> groups_;
  Tensor revision_;  ///< Replaced when the groups are, which compiled steps notice.
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};
/// Without momentum and weight decay, a sparse gradient costs only its own rows.
class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<Tensor>& parameters, const SGDOptions& options = {});
  /// More parameters, with options of their own: those of the first group are not inherited.
  void add_param_group(const std::vector<Tensor>& parameters, const SGDOptions& options);
};

struct AdamOptions {
  double lr = 1e-3;
  double weight_decay = 0;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Rows that a sparse gradient does not name stay as they are, moments included, and so cost nothing.
  bool lazy = false;
  bool maximize = false;
};
class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<Tensor>& parameters, const AdamOptions& options = {});
  void add_param_group(const std::vector<Tensor>& parameters, const AdamOptions& options);
};

struct AdamWOptions {
  double lr = 1e-3;
  double weight_decay = 1e-2;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  bool lazy = false;  ///< As in AdamOptions.
  bool maximize = false;
};
/// Adam whose weight decay shrinks the parameter instead of entering the gradient.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options = {});
  void add_param_group(const std::vector<Tensor>& parameters, const AdamWOptions& options);
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const std::vector<Tensor>& parameters, const RMSpropOptions& options = {});
  void add_param_group(const std::vector<Tensor>& parameters, const RMSpropOptions& options);
};

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  bool maximize = false;
};
/// Without weight decay, a sparse gradient costs only its own rows.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const std::vector<Tensor>& parameters, const AdagradOptions& options = {});
  void add_param_group(const std::vector<Tensor>& parameters, const AdagradOptions& options);
};

}  // namespace spool::optim
