// Preparing data: splits and standardisation.
#pragma once
#include <spool/nn/module.hpp>

#include <optional>

namespace spool {

/// The options of shuffled_split() and stratified_split().
struct SplitOptions {
  double test_fraction = 0.2;  ///< The share of the rows to hold out.
  /// Split by this number alone. By default, by the thread's random numbers.
  std::optional<uint64_t> seed = {};
};

/// Ascending i64 row numbers, for gather() or batches(). Every row is in one of the two.
struct Split {
  Tensor train;  ///< The rows to learn from.
  Tensor test;   ///< The rows held out.
};

/// Divides the row numbers at random.
Split shuffled_split(int64_t rows, const SplitOptions& options = {});
/// Each distinct label has nearly the same share in both parts, and keeps a row in `train`.
Split stratified_split(const Tensor& labels, const SplitOptions& options = {});

namespace nn {

/// (x - mean) / scale along the last dim. As a model's first layer it is saved with the weights.
class Standardize : public Layer<Standardize> {
 public:
  /// Changes nothing, until a state is loaded.
  explicit Standardize(int64_t features);
  /// Gives each column of `data` mean 0 and variance 1; a constant column is only shifted. CSR data is only
  /// scaled, by each column's largest size, so that it stays sparse.
  explicit Standardize(const Tensor& data);

  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  /// Undoes forward().
  Tensor inverse(const Tensor& y) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor mean;   ///< [features]. A CSR input is not shifted, so learn from the layout that you will use.
  Tensor scale;  ///< [features]: what each column is divided by.
};

}  // namespace nn
}  // namespace spool
