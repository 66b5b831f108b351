// Optimizers, with PyTorch's formulas and defaults. See docs/reference/modules.md.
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
  /// Takes over the other's parameters and state.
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
  /// A group's learning rate.
  double lr(int64_t group = 0) const;

  /// The number of parameter groups.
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

/// The options of SGD.
struct SGDOptions {
  double lr = 1e-3;         ///< The learning rate.
  double momentum = 0;      ///< The share of the last direction that is kept.
  double dampening = 0;     ///< The share of the gradient that is left out of it.
  double weight_decay = 0;  ///< This times the weight is added to its gradient.
  bool nesterov = false;    ///< Look ahead along the momentum.
  bool maximize = false;    ///< Go up the gradient.
};
/// Without momentum and weight decay, a sparse gradient costs only its own rows.
class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<Tensor>& parameters, const SGDOptions& options = {});
  /// More parameters, with options of their own: those of the first group are not inherited.
  void add_param_group(const std::vector<Tensor>& parameters, const SGDOptions& options);
};

/// The options of Adam.
struct AdamOptions {
  double lr = 1e-3;         ///< The learning rate.
  double weight_decay = 0;  ///< This times the weight is added to its gradient.
  /// How slowly the averages of the gradient and of its square move.
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;  ///< Keeps the divisor from 0.
  /// Rows that a sparse gradient does not name stay as they are, moments included, and so cost nothing.
  bool lazy = false;
  bool maximize = false;  ///< Go up the gradient.
  bool amsgrad = false;   ///< Divide by the largest second moment so far.
};
/// Scales each weight's step by running averages of its gradient and of that gradient's square.
class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<Tensor>& parameters, const AdamOptions& options = {});
  /// Adds parameters with options of their own.
  void add_param_group(const std::vector<Tensor>& parameters, const AdamOptions& options);
};

/// The options of AdamW.
struct AdamWOptions {
  double lr = 1e-3;            ///< The learning rate.
  double weight_decay = 1e-2;  ///< Each step shrinks the weight by lr times this.
  /// How slowly the averages of the gradient and of its square move.
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;      ///< Keeps the divisor from 0.
  bool lazy = false;      ///< As in AdamOptions.
  bool maximize = false;  ///< Go up the gradient.
  bool amsgrad = false;   ///< Divide by the greatest average so far.
};
/// Adam whose weight decay shrinks the parameter instead of entering the gradient.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options = {});
  /// Adds parameters with options of their own.
  void add_param_group(const std::vector<Tensor>& parameters, const AdamWOptions& options);
};

/// The options of RMSprop.
struct RMSpropOptions {
  double lr = 1e-2;         ///< The learning rate.
  double alpha = 0.99;      ///< How slowly the mean square moves.
  double eps = 1e-8;        ///< Keeps the divisor from 0.
  double weight_decay = 0;  ///< This times the weight is added to its gradient.
  double momentum = 0;      ///< The share of the last direction that is kept.
  bool centered = false;    ///< Divide by the deviation instead.
  bool maximize = false;    ///< Go up the gradient.
};
/// Divides each weight's step by the running root mean square of its gradient.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const std::vector<Tensor>& parameters, const RMSpropOptions& options = {});
  /// Adds parameters with options of their own.
  void add_param_group(const std::vector<Tensor>& parameters, const RMSpropOptions& options);
};

/// The options of Adagrad.
struct AdagradOptions {
  double lr = 1e-2;                      ///< The learning rate.
  double lr_decay = 0;                   ///< The rate is divided by 1 + this times the steps taken.
  double weight_decay = 0;               ///< This times the weight is added to its gradient.
  double initial_accumulator_value = 0;  ///< What the sum of squares starts from.
  double eps = 1e-10;                    ///< Keeps the divisor from 0.
  bool maximize = false;                 ///< Go up the gradient.
};
/// Without weight decay, a sparse gradient costs only its own rows.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const std::vector<Tensor>& parameters, const AdagradOptions& options = {});
  /// Adds parameters with options of their own.
  void add_param_group(const std::vector<Tensor>& parameters, const AdagradOptions& options);
};

/// How L-BFGS chooses a step's length: by lr alone, or by the strong Wolfe conditions.
enum class LineSearch { none, strong_wolfe };
/// The options of LBFGS.
struct LBFGSOptions {
  double lr = 1;                   ///< The learning rate.
  int64_t max_iter = 20;           ///< In one step().
  int64_t max_eval = 0;            ///< Calls of the closure in one step(); 0 means `max_iter * 5 / 4`.
  double tolerance_grad = 1e-7;    ///< A step ends once no gradient is larger.
  double tolerance_change = 1e-9;  ///< Or once the loss or the weights change by less.
  int64_t history_size = 100;      ///< How many earlier steps shape the direction.
  LineSearch line_search_fn = LineSearch::none;  ///< How a step's length is chosen.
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
  StateDict arrays;  ///< All that state() finds.
};
/// Advances the state and gives a direction, by ops alone. The parameter then loses `lr * direction`.
using Rule = std::function<Tensor(const Update&)>;

/// The options of Custom.
struct CustomOptions {
  double lr = 1e-3;                     ///< The learning rate.
  std::vector<std::string> state = {};  ///< Names of arrays like the parameter, which start as zeros.
};
/// An optimizer of your own. All that it needs is in `rule`, so it can be moved into an Optimizer.
class Custom : public Optimizer {
 public:
  Custom(const std::vector<Tensor>& parameters, const CustomOptions& options, Rule rule);
  /// Adds parameters with options of their own.
  void add_param_group(const std::vector<Tensor>& parameters, const CustomOptions& options, Rule rule);
};

}  // namespace spool::optim
