// Recurrent layers, with PyTorch's gate order and parameter names.
#pragma once
#include <spool/nn/module.hpp>

namespace spool::nn {

/// Of one cell, or of one direction of one layer. The gates lie one after another along dim 0.
struct RecurrentWeights {
  Tensor weight_ih;  ///< [gates * hidden_size, input_size]
  Tensor weight_hh;  ///< [gates * hidden_size, hidden_size]
  Tensor bias_ih;    ///< [gates * hidden_size], or undefined.
  Tensor bias_hh;    ///< The same for the state's product.
};

/// What an LSTM carries from step to step.
struct LSTMState {
  Tensor h;  ///< The hidden state, which is also the output.
  Tensor c;  ///< The cell state.
};

/// The options of LSTMCell and GRUCell.
struct CellOptions {
  bool bias = true;  ///< Whether a learned bias is added.
};

/// One step. `x` is [batch, input_size] and the state [batch, hidden_size], or both lack the batch. A state
/// that is left out is zero.
class LSTMCell : public Layer<LSTMCell>, public RecurrentWeights {
 public:
  LSTMCell(int64_t input_size, int64_t hidden_size, CellOptions options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  LSTMState forward(const Tensor& x, const LSTMState& state = {}) const;
  /// Calls forward(), and adds the layer's path to an error.
  LSTMState operator()(const Tensor& x, const LSTMState& state = {}) const {
    return Layer::operator()(x, state);
  }
  void members(Members& members) override;
  std::string settings() const override;
};

/// Shapes are as for LSTMCell.
class GRUCell : public Layer<GRUCell>, public RecurrentWeights {
 public:
  GRUCell(int64_t input_size, int64_t hidden_size, CellOptions options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x, const Tensor& h = {}) const;
  void members(Members& members) override;
  std::string settings() const override;
};

/// The options of LSTM and GRU.
struct RecurrentOptions {
  int64_t num_layers = 1;      ///< How many layers are stacked.
  bool bias = true;            ///< Whether a learned bias is added.
  bool batch_first = false;    ///< Of the input and the output, but not of the state.
  double dropout = 0;          ///< Between layers, while training.
  bool bidirectional = false;  ///< Also runs backwards, which doubles the features.
};

/// What LSTM gives.
struct LSTMResult {
  Tensor output;    ///< The last layer's h at each step: [steps, batch, directions * hidden_size].
  LSTMState state;  ///< After the last step.
};

/// `x` is [steps, batch, input_size] and the state [num_layers * directions, batch, hidden_size], or both
/// lack the batch. A state that is left out is zero.
///
/// For a padded batch, `lengths` is i32 or i64 [batch], each from 0 to steps. Past a row's length, x is
/// ignored and the output is 0. Its last state is that at its length, where the reverse direction starts.
class LSTM : public Layer<LSTM> {
 public:
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  LSTMResult forward(const Tensor& x, const LSTMState& state = {}, const Tensor& lengths = {}) const;
  /// Calls forward(), and adds the layer's path to an error.
  LSTMResult operator()(const Tensor& x, const LSTMState& state = {}, const Tensor& lengths = {}) const {
    return Layer::operator()(x, state, lengths);
  }
  void members(Members& members) override;
  std::string settings() const override;

  std::vector<RecurrentWeights> weights;  ///< In the order of the state's dim 0.

 private:
  RecurrentOptions options_;
};

/// What GRU gives.
struct GRUResult {
  Tensor output;  ///< The last layer's state at each step.
  Tensor h;       ///< Each layer's state after the last step.
};

/// Shapes are as for LSTM.
class GRU : public Layer<GRU> {
 public:
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  GRUResult forward(const Tensor& x, const Tensor& h = {}, const Tensor& lengths = {}) const;
  /// Calls forward(), and adds the layer's path to an error.
  GRUResult operator()(const Tensor& x, const Tensor& h = {}, const Tensor& lengths = {}) const {
    return Layer::operator()(x, h, lengths);
  }
  void members(Members& members) override;
  std::string settings() const override;

  std::vector<RecurrentWeights> weights;  ///< For each layer, and within it each direction.

 private:
  RecurrentOptions options_;
};

/// The activation of an RNN.
enum class RNNNonlinearity { tanh, relu };

/// The others are as in RecurrentOptions.
struct RNNOptions {
  int64_t num_layers = 1;                                ///< How many layers are stacked.
  RNNNonlinearity nonlinearity = RNNNonlinearity::tanh;  ///< The activation.
  bool bias = true;                                      ///< Whether a learned bias is added.
  bool batch_first = false;    ///< Inputs are [batch, length, features], not [length, batch, features].
  double dropout = 0;          ///< The probability of dropout between layers.
  bool bidirectional = false;  ///< Also runs backwards, which doubles the features.
};

/// What RNN gives.
using RNNResult = GRUResult;

/// The layer without gates. Shapes are as for LSTM.
class RNN : public Layer<RNN> {
 public:
  RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  RNNResult forward(const Tensor& x, const Tensor& h = {}, const Tensor& lengths = {}) const;
  /// Calls forward(), and adds the layer's path to an error.
  RNNResult operator()(const Tensor& x, const Tensor& h = {}, const Tensor& lengths = {}) const {
    return Layer::operator()(x, h, lengths);
  }
  void members(Members& members) override;
  std::string settings() const override;

  std::vector<RecurrentWeights> weights;  ///< For each layer, and within it each direction.

 private:
  RecurrentOptions options_;
  RNNNonlinearity nonlinearity_;
};

}  // namespace spool::nn
