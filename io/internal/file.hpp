// Reading and writing whole files. Every error starts with the file's path.
#pragma once
#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <string_view>

#include "core/internal/fail.hpp"
#include "core/internal/system.hpp"

namespace spool::detail {

/// A file or a pipe, gzipped or not, read from start to end.
class InputStream {
 public:
  explicit InputStream(const std::string& path);
  ~InputStream();
  InputStream(const InputStream&) = delete;
  InputStream& operator=(const InputStream&) = delete;

  /// The next `limit` bytes, or all that are left. Memory grows only with what arrives.
  std::string read(int64_t limit = INT64_MAX);
  /// No more bytes than this can come out of the file.
  int64_t size_bound() const;
  bool is_gzipped() const { return is_gzipped_; }

 private:
  /// False at the file's end.
  bool has_input();
  void unpack(std::string& bytes, size_t most);

  struct Source;
  std::string path_;
  std::unique_ptr<Source> source_;
  bool is_gzipped_ = false;
  bool in_member_ = false;     ///< A gzip file may be several, end to end.
  int64_t stored_bytes_ = -1;  ///< Unknown for a pipe.
};

void write_file(const std::string& path, std::string_view bytes);

/// A sentence to end a message with, if these first bytes of a file show it to be packed. Else empty.
std::string packing_hint(std::string_view start);

/// Text from a file, fit for a message: in quotes, cut short, with control characters escaped.
std::string excerpt(std::string_view text, size_t longest = 80);

/// allocate_host(), naming the file if memory runs out.
Tensor allocate_for(std::string_view who, const Shape& shape, DType dtype);

/// Calls `load`, and names the file if memory runs out.
template <class Load>
auto within_memory(const std::string& path, const Load& load) {
  try {
    return load();
  } catch (const std::bad_alloc&) {
    fail(path, "there is not enough memory to read the file");
  }
}

}  // namespace spool::detail
