// Gives bytes to each reader, and throws std::logic_error if what it accepts does not hold together.
#pragma once
#include <spool/io/csv.hpp>
#include <spool/io/libsvm.hpp>
#include <spool/io/tensor_files.hpp>
#include <spool/ops/sparse.hpp>

#include <fstream>
#include <stdexcept>
#include <string_view>

#include "tests/support/paths.hpp"

namespace spool::fuzz {

inline void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(std::string("does not hold: ") + what);
}

/// Runs what must succeed, now that the input has been accepted.
template <class Check>
void accepted(const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    require(false, error.what());
  }
}

/// The path of a file that holds `bytes` until the next call.
inline std::string file_of(std::string_view bytes) {
  static const test::ScratchFolder folder;
  std::string path = folder / "sample";
  require((std::ofstream(path, std::ios::binary) << bytes).flush().good(), "the sample is written");
  return path;
}

inline void require_within(const Tensor& values, size_t bytes) {
  require(static_cast<size_t>(values.numel()) <= bytes, "a tensor is no larger than its file");
}

inline void safetensors(std::string_view bytes) {
  // Bare JSON is given its length, which mutations would seldom keep right.
  std::string file(bytes);
  if (bytes.starts_with('{')) {
    const uint64_t length = bytes.rfind('}') + 1;
    file.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  }
  for (const auto& entry : io::load_safetensors(file_of(file))) require_within(entry.second, bytes.size());
}

inline void npy(std::string_view bytes) { require_within(io::load_npy(file_of(bytes)), bytes.size()); }

inline void idx(std::string_view bytes) { require_within(io::load_idx(file_of(bytes)), bytes.size() * 1032); }

inline void libsvm(std::string_view bytes) {
  const io::LibsvmOptions narrow{.base = 1, .width = 5, .drop_extra = true};
  const io::LibsvmData data =
      io::load_libsvm(file_of(bytes), bytes.size() % 4 == 0 ? narrow : io::LibsvmOptions());
  accepted([&] {
    const CsrArrays arrays = csr_arrays(data.features);
    sparse_csr(arrays.row_ptr, arrays.cols, arrays.values, data.features.shape());  // Checks every index.
    require(data.labels.numel() == data.features.size(0), "each row has a label");
  });
}

/// A table, and after a NUL perhaps an encoding to read it by.
inline void csv(std::string_view bytes) {
  const size_t end = bytes.find('\0');
  io::CsvOptions options{
      .target = bytes.size() % 2 == 0 ? "-1" : "", .quiet = true, .screen = bytes.size() % 8 != 1};
  if (bytes.size() % 3 != 0) options.missing.emplace_back("-200");
  if (end != std::string_view::npos)
    options.encoding = io::CsvEncoding::from_json(std::string(bytes.substr(end + 1)));
  const std::string path = file_of(bytes.substr(0, end));
  const io::CsvData data = io::load_csv(path, options);
  const std::string json = data.encoding.to_json();
  accepted([&] {
    require(data.features.shape() == Shape{std::ssize(data.lines), std::ssize(data.encoding.feature_names())},
            "each row has a line and each feature a name");
    options.encoding = io::CsvEncoding::from_json(json);
    require(options.encoding == data.encoding, "the encoding survives JSON");
  });
  io::load_csv(path, options);
}

}  // namespace spool::fuzz
