// The model of the tabular example, and the one file that holds it.
#pragma once
#include <spool/spool.hpp>

#include "examples/support/table.hpp"

namespace example {

struct TableModel : spool::nn::Layer<TableModel> {
  /// No classes make a regressor.
  TableModel(int64_t features, int64_t hidden, int64_t classes);
  static TableModel load(const std::string& path);
  void save(const std::string& path) const;

  /// A score for each class, or the standardised target.
  spool::Tensor forward(const spool::Tensor& x) const { return net(x); }
  void members(spool::nn::Members& members) override;

  int64_t features() const;
  bool is_classifier() const { return class_labels.numel() > 0; }
  std::vector<std::string> class_names() const;
  /// The class of each of a file's labels; -100 for one that is missing or unknown.
  spool::Tensor classes_of(const spool::Tensor& labels) const;

  spool::nn::Sequential net;
  spool::nn::Standardize target{1};
  spool::Tensor class_labels;  ///< f32, ascending: the label in the file that each class stands for.
  spool::Tensor baseline;      ///< The training rows' most common class, or their mean.
  spool::io::Metadata reading;
};

}  // namespace example
