// The Fashion-MNIST data set.
#pragma once
#include <spool/core/tensor.hpp>

#include <string>

namespace example {

/// Where Debian's package dataset-fashion-mnist puts the files.
inline constexpr const char* fashion_folder = "/usr/share/datasets/fashion-mnist";

struct LabelledImages {
  spool::Tensor images;  ///< f32 [count, 28, 28], from 0 to 1.
  spool::Tensor labels;  ///< i64 [count], from 0 to 9.
};

struct Fashion {
  LabelledImages train;
  LabelledImages test;
};

/// Reads the four IDX files in `folder`, gzipped or not.
Fashion load_fashion(const std::string& folder);

}  // namespace example
