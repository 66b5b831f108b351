// Records a whole step once, and replays it fused, in one planned block of memory. See docs/guide/compile.md.
#pragma once
#include <spool/compiler/step_report.hpp>
#include <spool/core/tensor.hpp>

#include <array>
#include <functional>
#include <memory>
#include <tuple>

namespace spool {

/// The options of compile().
struct CompileOptions {
  bool keep_grads = false;      ///< Keep even the gradients that the step cleared and handed to an optimizer.
  bool skip_nonfinite = false;  ///< A step with a NaN or inf gradient changes nothing, and is counted.
  bool optimize = true;         ///< False replays the ops as they were recorded, for comparison.
  int max_plans = 16;           ///< Beyond this many, the plan that has been idle longest is dropped.
  /// Records anew on every call, and throws if that differs from the plan. SPOOL_VERIFY=1 sets it for all.
  bool verify = false;
};

/// How try_run() ended. Unless it is `ok`, no weight or other state has changed.
enum class RunStatus {
  ok = 0,
  bad_value,   ///< A label or an index is out of range.
  skipped,     ///< skip_nonfinite found a NaN or inf gradient. The results are written.
  no_plan,     ///< Nothing was prepared for these arguments, or for the present state of the closure.
  bad_output,  ///< The outputs differ from the step's results in number, shape or dtype, or are not writable.
};
const char* name_of(RunStatus status) noexcept;

namespace detail {
class Step;
using StepFunction = std::function<std::vector<Tensor>(std::span<const Tensor>)>;
Tensor number_argument(Number value, bool single_precision);

inline const Tensor& as_argument(const Tensor& tensor) { return tensor; }
template <class T>
requires std::is_arithmetic_v<T> Tensor as_argument(T value) {
  return number_argument(value, std::is_same_v<T, float>);
}
inline const std::vector<Tensor>& as_argument(const std::vector<Tensor>& tensors) { return tensors; }
template <class T>
constexpr bool is_list = std::is_same_v<T, std::vector<Tensor>>;
template <class T>
constexpr bool is_argument = std::is_convertible_v<const T&, Tensor> || std::is_arithmetic_v<T> || is_list<T>;
template <class T>
using AsTensor = std::conditional_t<is_list<T>, const std::vector<Tensor>&, const Tensor&>;

inline std::vector<Tensor> as_list(const Tensor& tensor) { return {tensor}; }
inline std::vector<Tensor> as_list(std::vector<Tensor> tensors) { return tensors; }
template <class Tuple>
requires(std::tuple_size<Tuple>::value > 0) std::vector<Tensor> as_list(const Tuple& tuple) {
  return std::apply([](const auto&... tensors) { return std::vector<Tensor>{tensors...}; }, tuple);
}

/// The arguments as one row of tensors.
template <class... Arguments>
auto in_a_row(const Arguments&... arguments) {
  if constexpr ((is_list<Arguments> || ...)) {
    std::vector<Tensor> row;
    for (const std::vector<Tensor>& part : {as_list(as_argument(arguments))...})
      row.insert(row.end(), part.begin(), part.end());
    return row;
  } else {
    return std::array<Tensor, sizeof...(Arguments)>{as_argument(arguments)...};
  }
}

/// Counted from 1, and 0 if there is none.
template <class... Arguments>
constexpr size_t place_of_list() {
  [[maybe_unused]] size_t place = 0;
  size_t found = 0;
  ((++place, found = is_list<Arguments> ? place : found), ...);
  return found;
}

/// Argument `position` again. The one list has what the others leave.
template <size_t position, class... Arguments>
decltype(auto) from_row(std::span<const Tensor> row) {
  constexpr size_t list_place = place_of_list<Arguments...>();
  const size_t behind = sizeof...(Arguments) - 1 - position;
  if constexpr (list_place == position + 1) {
    const std::span<const Tensor> list = row.subspan(position, row.size() - position - behind);
    return std::vector<Tensor>(list.begin(), list.end());
  } else {
    const bool follows_list = list_place != 0 && list_place <= position;
    return row[follows_list ? row.size() - 1 - behind : position];
  }
}

/// Has the one error that a call of the wrong kind gets.
template <class Function, class... Arguments>
constexpr bool is_compilable() {
  if constexpr (!(is_argument<Arguments> && ...) || (0 + ... + int{is_list<Arguments>}) > 1) {
    static_assert(
        sizeof(Function) == 0,
        "a compiled step takes only tensors and plain numbers, and at most one std::vector<Tensor>");
  } else if constexpr (!std::is_invocable_v<Function&, AsTensor<Arguments>...>) {
    static_assert(sizeof(Function) == 0,
                  "a compiled function needs one parameter for each argument, and each must be a "
                  "const Tensor& or a Tensor: a plain number arrives as a 0-d tensor");
  } else if constexpr (!std::is_void_v<std::invoke_result_t<Function&, AsTensor<Arguments>...>> &&
                       !requires(Function & f, AsTensor<Arguments>... tensors) { as_list(f(tensors...)); }) {
    static_assert(sizeof(Function) == 0,
                  "a compiled function returns nothing, a tensor, or a pair, tuple or vector of them");
  } else {
    return true;
  }
  return false;
}
}  // namespace detail

/// What every compiled step can do, whatever its function. Copies share their plans. One thread at a time.
class CompiledStep {
 public:
  /// From now on, a call that needs a new plan is an error.
  void lock();
  /// Replays a prepared plan on the calling thread, into the caller's tensors. Takes no lock, allocates
  /// nothing.
  RunStatus try_run(std::initializer_list<Tensor> inputs,
                    std::initializer_list<Tensor> outputs) const noexcept;
  RunStatus try_run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const noexcept;

  /// Of the plan used last.
  StepReport report() const;
  /// While on, each call times its kernels, and report() gives the means.
  void time_kernels(bool on = true);

 protected:
  explicit CompiledStep(const CompileOptions& options);
  /// The results stay in the step until its next call; move them out.
  std::span<Tensor> call(std::span<const Tensor> arguments, const detail::StepFunction& function) const;
  /// Refuses a call whose list stands elsewhere than in earlier ones, since plans see only a row of tensors.
  void note_list(size_t place) const;
  void plan(std::span<const Tensor> arguments, const detail::StepFunction& function) const;

 private:
  friend class detail::Step;
  std::shared_ptr<detail::Step> step_;
};

/// What compile() gives: a CompiledStep that is called as its function was.
template <class Function>
class Compiled : public CompiledStep {
 public:
  Compiled(Function function, const CompileOptions& options)
      : CompiledStep(options), function_(std::make_shared<Function>(std::move(function))) {}

  /// Has the effect of one call of the function. Takes tensors, plain numbers, and one list of tensors.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    if constexpr (detail::is_compilable<Function, Arguments...>()) {
      return run(arguments...);
    } else {
      return Tensor();
    }
  }

  /// Records and plans for arguments like these, changing no state.
  template <class... Arguments>
  void prepare(const Arguments&... arguments) const {
    if constexpr (detail::is_compilable<Function, Arguments...>()) {
      note_list(detail::place_of_list<Arguments...>());
      const auto tensors = detail::in_a_row(arguments...);
      plan(tensors, erased<Arguments...>(std::index_sequence_for<Arguments...>{}));
    }
  }

 private:
  template <class... Arguments>
  auto run(const Arguments&... arguments) const {
    using Result = std::decay_t<std::invoke_result_t<Function&, detail::AsTensor<Arguments>...>>;
    note_list(detail::place_of_list<Arguments...>());
    const auto tensors = detail::in_a_row(arguments...);
    [[maybe_unused]] const std::span<Tensor> results =
        call(tensors, erased<Arguments...>(std::index_sequence_for<Arguments...>{}));
    if constexpr (std::is_same_v<Result, Tensor>) {
      return std::move(results[0]);
    } else if constexpr (std::is_same_v<Result, std::vector<Tensor>>) {
      return Result(std::make_move_iterator(results.begin()), std::make_move_iterator(results.end()));
    } else if constexpr (!std::is_void_v<Result>) {
      Result tuple;
      size_t next = 0;
      std::apply([&](auto&... parts) { ((parts = std::move(results[next++])), ...); }, tuple);
      return tuple;
    }
  }

  template <class... Arguments, size_t... position>
  detail::StepFunction erased(std::index_sequence<position...> /*positions*/) const {
    return [function = function_.get()]([[maybe_unused]] std::span<const Tensor> tensors) {
      if constexpr (std::is_void_v<decltype((*function)(
                        detail::from_row<position, Arguments...>(tensors)...))>) {
        (*function)(detail::from_row<position, Arguments...>(tensors)...);
        return std::vector<Tensor>{};
      } else {
        return detail::as_list((*function)(detail::from_row<position, Arguments...>(tensors)...));
      }
    };
  }

  std::shared_ptr<Function> function_;
};

/// `function` takes tensors, and returns nothing, a tensor, or a tuple or vector of them.
template <class Function>
Compiled<Function> compile(Function function, const CompileOptions& options = {}) {
  return {std::move(function), options};
}

/// The plan used last, in Graphviz's DOT language.
std::string to_dot(const CompiledStep& step);

}  // namespace spool
