// The two forms that <spool/nn/quantize.hpp> puts in the place of a Linear, Conv1d or Conv2d.
#pragma once
#include <spool/nn/conv.hpp>

#include <cmath>
#include <map>

#include "core/internal/tensor_impl.hpp"
#include "ops/internal/int8.hpp"

namespace spool::detail {

/// All of such a layer but its tensors.
struct FusedLayerSettings {
  std::string text;
  int64_t dims = 0;  ///< That the window slides over: none for a Linear.
  Conv2dOptions conv;
  PadMode padding_mode = PadMode::constant;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  /// It took in a layer whose channels are dim 1, which they are only in a batch of the usual rank.
  bool needs_batch = false;
};

/// While one is set, FakeInt8 layers on this thread round nothing, and note here the range of their inputs.
using SeenRanges = std::map<const Storage*, std::pair<float, float>>;
inline constinit thread_local SeenRanges* seen_ranges = nullptr;

/// Computes in f32 what Int8 will.
class FakeInt8 : public nn::Layer<FakeInt8> {
 public:
  Tensor forward(const Tensor& x) const;
  void members(nn::Members& members) override;
  std::string settings() const override { return layer.text; }

  FusedLayerSettings layer;
  double momentum = 0;
  Tensor weight;
  Tensor bias;
  Tensor slopes;
  bool learns_slopes = false;
  Tensor range;  ///< The least and the greatest input; {inf, -inf} before the first.

 private:
  void follow(const Tensor& x) const;
  void note(const Tensor& x) const;
};

/// A ZeroPad2d between two Int8 layers: it pads codes with the code of 0.
class Int8Pad : public nn::Layer<Int8Pad> {
 public:
  Tensor forward(const Tensor& x) const;
  void members(nn::Members& members) override { members.buffer("input_quantization", quantization); }
  std::string settings() const override { return spool::to_string(amounts); }

  Shape amounts;
  Tensor quantization;
};

class Int8 : public nn::Layer<Int8> {
 public:
  /// Stored with each layer. A later layout must also rename a key, so that load_state_dict() refuses it.
  static constexpr int64_t current_format = 1;

  explicit Int8(const FakeInt8& source);
  /// From now on this layer gives codes, and `next` takes them.
  void feed(Int8& next);
  const Tensor& input_quantization() const { return product_.input; }
  /// Refuses values that quantize() cannot have made.
  void check_values(const std::string& who) const;

  Tensor forward(const Tensor& x) const;
  void members(nn::Members& members) override;
  std::string settings() const override;

 private:
  FusedLayerSettings layer_;
  Int8Product product_;
  Tensor format_;
  bool takes_codes_ = false;
};

}  // namespace spool::detail
