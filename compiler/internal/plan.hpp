// A recording with its program: moves tensors in and out of a replay.
#pragma once
#include "compiler/internal/executable.hpp"
#include "compiler/internal/recording.hpp"

namespace spool::detail {

class Plan {
 public:
  /// With the `others` of its step it shares the arena, and the gradients that they leave in the closure.
  Plan(Recording recording, bool optimize, Arena& arena, std::span<const std::unique_ptr<Plan>> others);

  const Recording& recording() const { return recording_; }
  Executable& program() const { return *program_; }
  /// Chooses the kernels again if the thread count has changed.
  void follow_thread_count();

  /// Binds the inputs, if the recording holds for them. Unless `may_allocate`, their lengths must fit as they
  /// are.
  bool accept(std::span<const Tensor> arguments, bool may_allocate);
  /// A tensor for each result, to be filled by run().
  void allocate_results(std::vector<Tensor>& results) const;
  bool can_fill(std::span<const Tensor> outputs) const noexcept;
  /// After accept().
  Outcome run(std::span<const Tensor> arguments, std::span<const Tensor> outputs) noexcept;
  /// After the run of a plan that serves once: gives values to what the step left in its closure.
  void fill_leftovers();
  /// The next call is then recorded anew.
  void spend() { spent_ = true; }
  bool is_spent() const { return spent_; }

 private:
  /// Null unless the gradient is dense and its leaf is in the closure.
  const TensorImpl* shareable_leaf(const GradientLeft& left) const;
  Tensor allocate(const Form& form) const;
  bool has_room(const Tensor& tensor, const Form& form) const noexcept;
  void fill(const Tensor& tensor, const Form& form) const noexcept;

  Recording recording_;
  Arena& arena_;
  bool optimize_;
  bool spent_ = false;
  int threads_;
  std::unique_ptr<Executable> program_;
  /// The tensors that become the gradients left behind. They serve again unless someone has kept them.
  std::vector<std::shared_ptr<Tensor>> gradients_;
};

}  // namespace spool::detail
