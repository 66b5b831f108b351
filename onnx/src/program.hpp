// A graph that is ready to run: its values are numbered slots, and its attributes have been read.
#pragma once
#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {

constexpr size_t no_slot = 0;

struct Step;
struct Block {
  std::vector<Step> steps;
  std::vector<size_t> outputs;
};

struct Step {
  Prepared prepared = {};
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  std::vector<size_t> last_reads;  ///< Slots that no later step needs.
  std::vector<Block> branches;     ///< Of an If: else, and then.
  std::string label;
};

/// Calls the operator. Refuses an input that it left unread, and a result that is missing or too large.
std::vector<Tensor> results_of(const Step& step, const Source* sources, const Placement& placement);

class Program {
 public:
  Program(const Graph& graph, int64_t max_elements);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// `weights` are the initializers that are not constant, in their order.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& weights,
                          Placement placement) const;

 private:
  std::vector<Tensor> constants_;
  std::vector<Source> sources_;  ///< By slot: none, the inputs, the weights, the constants, and the rest.
  Block top_;
  int64_t max_elements_;
  mutable ConvertedConstants converted_;
};

}  // namespace spool::detail::onnx
