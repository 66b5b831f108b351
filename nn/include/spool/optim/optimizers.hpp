// Optimizers, with PyTorch's formulas and defaults. See docs/training.md.
#pragma once
#include <spool/nn/module.hpp>

#include <array>
#include <functional>

namespace spool::optim {
class Optimizer;
}

namespace spool::detail {
struct ParameterGroup;
/// Before `saved`, whose keys start with `prefix`, is loaded: where only one of the two has state for a
/// parameter, brings them to the same shapes. What either means stays the same.
void match_saved_state(const optim::Optimizer& optimizer, StateDict& saved, const std::string& prefix);
}  // namespace spool::detail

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
  /// `closure` clears the gradients, computes the loss, calls backward() and returns the loss. LBFGS calls it
  /// many times, the others once. Gives its first result.
  Tensor step(const std::function<Tensor()>& closure);
  /// Whether only step(closure) will do.
  bool needs_closure() const;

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
  /// optimizer's. Options other than the rate are not among them. For a frozen parameter that has never been
  /// trained, each array is only a scalar with its starting value.
  StateDict state_dict() const;
  /// Copies the values in. A mismatch lists every key at fault, and changes nothing.
  void load_state_dict(const StateDict& state);

 protected:
  explicit Optimizer(const char* name);
  void add_group(const std::vector<Tensor>& parameters, double lr, detail::ParameterGroup group);

 private:
  friend class Schedule;
  friend class SequentialLR;
  friend void detail::match_saved_state(const Optimizer&, StateDict&, const std::string&);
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
  bool amsgrad = false;  ///< Divide by the largest second moment so far.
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
  bool amsgrad = false;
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

enum class LineSearch { none, strong_wolfe };
struct LBFGSOptions {
  double lr = 1;
  int64_t max_iter = 20;  ///< In one step().
  int64_t max_eval = 0;   ///< Calls of the closure in one step(); 0 means `max_iter * 5 / 4`.
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  int64_t history_size = 100;
  LineSearch line_search_fn = LineSearch::none;
};
/// Needs step(closure). It reads values, so compile the closure and not the step.
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(const std::vector<Tensor>& parameters, const LBFGSOptions& options = {});
};

/// One parameter's step, as a rule of your own sees it.
struct Update {
  /// The array of that name, to be changed in place.
  const Tensor& state(const std::string& name) const;

  Tensor parameter;  ///< Only to be read. Like the gradient and the state, it is f32 for a half parameter.
  Tensor gradient;   ///< Dense, and only to be read.
  Tensor step;       ///< f64 scalar: 1 in this parameter's first step.
  Tensor lr;         ///< f64 scalar.
  StateDict arrays;
};
/// Advances the state and gives a direction, by ops alone. The parameter then loses `lr * direction`.
using Rule = std::function<Tensor(const Update&)>;

struct CustomOptions {
  double lr = 1e-3;
  std::vector<std::string> state = {};  ///< Names of arrays like the parameter, which start as zeros.
};
/// An optimizer of your own. All that it needs is in `rule`, so it can be moved into an Optimizer.
class Custom : public Optimizer {
 public:
  Custom(const std::vector<Tensor>& parameters, const CustomOptions& options, Rule rule);
  void add_param_group(const std::vector<Tensor>& parameters, const CustomOptions& options, Rule rule);
};

}  // namespace spool::optim
