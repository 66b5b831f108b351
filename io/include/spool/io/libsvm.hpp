// Sparse rows as text: `label [qid:N] index:value ...`.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>
#include <string>

namespace spool::io {

/// Give a test file the base and width of the training file, so that their columns agree.
struct LibsvmOptions {
  std::optional<int> base;       ///< The first column's index. By default 0 if any index is 0, else 1.
  std::optional<int64_t> width;  ///< By default, up to the last column that is used.
  bool drop_extra = false;       ///< Leave out the entries beyond `width`, instead of refusing them.
};

/// What load_libsvm() gives.
struct LibsvmData {
  Tensor features;      ///< f32 CSR [rows, width].
  Tensor labels;        ///< f32 [rows], as written: -1 stays -1.
  Tensor query_ids;     ///< i64 [rows]; undefined if the file has no qid.
  int base = 1;         ///< The index of the first feature in the file: 0 or 1.
  int64_t dropped = 0;  ///< The entries that drop_extra left out.
};

/// Gzipped or not.
LibsvmData load_libsvm(const std::string& path, const LibsvmOptions& options = {});

}  // namespace spool::io
