// A model as steps over values that are each made once. quantize_graph() rewrites one, and its result runs
// one.
#pragma once
#include <spool/nn/quantize.hpp>

#include <map>

#include "core/internal/apply.hpp"

namespace spool::detail {

struct Flow {
  /// A place in `values`. The first is the absent value.
  using Id = size_t;

  struct Value {
    DType dtype = DType::f32;
    /// Where the batch may vary, this is for a size that no other dim is likely to have.
    Shape shape = {};
    bool batch_first = true;  ///< No other dim follows the size of the batch.
    Tensor tensor = {};       ///< Of a weight, or of what follows from weights alone.
    std::string name = {};    ///< Its key in the state.
    bool kept = false;        ///< It comes from a weight that is to stay f32.
    bool learns = false;      ///< It is, or comes from, a parameter that is to be trained.
  };

  /// A view with a second input stands for a write: it gives the first, with the second in the viewed part.
  struct Step {
    bool is(std::string_view name) const { return op->name == name; }
    bool is_view() const { return is("reshape") || (op->view != nullptr && inputs.size() == 1); }
    Attrs attrs_for(int64_t batch) const;
    TensorList apply(TensorList operands, const Attrs& settings) const;

    const Op* op;
    Attrs attrs;  ///< If they grow, for a batch of 2.
    std::vector<Id> inputs;
    std::vector<Id> results;
    std::vector<uint64_t> growth = {};  ///< What one more sample adds to each word of the settings, if any.
    std::vector<Id> last_uses = {};
  };

  Id add(Value value);
  bool is_constant(Id id) const { return values[id].tensor.defined() && !values[id].learns; }
  bool is_scalar(Id id) const { return is_constant(id) && values[id].tensor.numel() == 1; }
  /// Drops the steps and the tensors that no output needs, and notes the last uses.
  void prune();
  /// `slots` has the inputs and the tensors at their ids. `visit` sees each result.
  std::vector<Tensor> run(std::vector<Tensor> slots, int64_t batch,
                          const std::function<void(Id, const Tensor&)>& visit = {}) const;
  /// All that elementwise steps compute from scalars and `source` alone, if that is `given`.
  std::map<Id, Tensor> functions_of(Id source, const Tensor& given) const;

  std::vector<Value> values{Value()};
  std::vector<Step> steps;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  /// For each input, whether its first dim is a batch, which may have any size from `least_batch` on.
  std::vector<bool> batched;
  int64_t least_batch = 0;
};

/// (x), with a Shape: reshape(), which unlike the view takes any strides, and a -1.
extern const Op flow_reshape_op;
/// (x), with a Quantization: fake_quantize().
extern const Op flow_rounding_op;

/// What `function` does with inputs like these, with all that follows from weights alone worked out. If
/// `any_batch`, and the steps are the same for each size of the batch, the flow takes them all.
Flow trace(const nn::Module& model, const StepFunction& function, const std::vector<Tensor>& inputs,
           bool any_batch, const nn::QuantizeGraphOptions& options);

/// The least and the greatest that each value was.
using Ranges = std::vector<std::pair<double, double>>;

struct Int8Flow : Flow {
  /// The quantization of each input and output that is codes.
  std::vector<Id> input_grids;
  std::vector<Id> output_grids;
  std::vector<std::string> f32_ops;
};

/// Its steps and keys depend on the steps of `flow` alone, not on the ranges or the weights.
Int8Flow convert(const Flow& flow, const Ranges& ranges, const nn::QuantizeGraphOptions& options);

}  // namespace spool::detail
