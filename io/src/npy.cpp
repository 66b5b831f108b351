// npy: a magic word, a version, the length of a header, that header as a Python dict, and the values.
#include <spool/io/tensor_files.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"
#include "io/src/stored_type.hpp"

namespace spool::detail {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr int64_t longest_npy_header = 1 << 20;

/// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`, with its keys in any order.
class NpyHeader {
 public:
  NpyHeader(const std::string& path, std::string_view text) : path_(path), rest_(text) {
    expect("{");
    while (!accept("}")) {
      read_pair();
      if (!accept(",") && !rest_.starts_with("}")) refuse("a comma");
    }
    if (!descr || !fortran_order || !shape) fail(path, "its header lacks descr, fortran_order or shape");
    skip_spaces();
    if (!rest_.empty()) refuse("the end");
  }

  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<uint64_t>> shape;

 private:
  void read_pair() {
    const std::string_view key = read_text();
    expect(":");
    if (key == "descr" && !descr) {
      if (accept("[")) fail(path_, "holds a structured array; save its fields one by one");
      descr = read_text();
    } else if (key == "fortran_order" && !fortran_order) {
      fortran_order = accept("True");
      if (!*fortran_order) expect("False");
    } else if (key == "shape" && !shape) {
      shape = read_sizes();
    } else {
      fail(path_, "its header has an unknown or repeated key, {}", excerpt(key));
    }
  }

  std::string_view read_text() {
    const char quote = accept("\"") ? '"' : (expect("'"), '\'');
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) refuse("a closing quote");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::vector<uint64_t> read_sizes() {
    std::vector<uint64_t> sizes;
    expect("(");
    while (!accept(")")) {
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), sizes.emplace_back());
      if (error != std::errc{}) refuse("a size");
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      accept("L");  // Python 2 wrote its long integers so.
      if (!accept(",") && !rest_.starts_with(")")) refuse("a comma");
    }
    return sizes;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) refuse(token);
  }
  [[noreturn]] void refuse(std::string_view expected) const {
    fail(path_, "its header is malformed: expected {} at {}", expected, excerpt(rest_));
  }

  const std::string& path_;
  std::string_view rest_;
};

const StoredType& type_of(const std::string& path, std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (const StoredType* type = numpy_type(code)) return *type;
  constexpr std::pair<char, const char*> kinds[] = {
      {'c', "complex numbers"}, {'f', "long doubles"}, {'O', "Python objects"}, {'U', "strings"},
      {'S', "byte strings"},    {'M', "dates"},        {'m', "time spans"},     {'V', "raw bytes"}};
  const char* kind = "an unknown type";
  for (const auto& [letter, name] : kinds) kind = code.starts_with(letter) ? name : kind;
  fail(path, "has dtype {} ({}), which no dtype of Spool holds", excerpt(descr), kind);
}

/// The header's text, and where the values start.
std::pair<std::string, int64_t> read_npy_header(const InputFile& file) {
  const std::string start = file.read(0, 8);
  if (!start.starts_with(magic)) {
    fail(file.path(), "is not an npy file: it starts with {}{}", excerpt(start),
         start.starts_with("PK") ? ". It is a zip file, as numpy.savez writes: unzip it first"
                                 : packing_hint(start));
  }
  const int major = static_cast<uint8_t>(start[6]);
  const int minor = static_cast<uint8_t>(start[7]);
  if (major < 1 || major > 3 || minor != 0) {
    fail(file.path(), "has npy version {}.{}, but only 1.0, 2.0 and 3.0 are known", major, minor);
  }
  const std::string field = file.read(8, major == 1 ? 2 : 4);
  int64_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  if (length > longest_npy_header) {
    fail(file.path(), "its header would have {} bytes, and the limit is {}", length, longest_npy_header);
  }
  return {file.read(8 + std::ssize(field), length), 8 + std::ssize(field) + length};
}

/// Column-major values are those of the transposed array, in row-major order.
Tensor from_fortran_order(const Tensor& values) {
  Shape reversed_shape;
  Shape reversed_dims;
  for (int64_t dim = values.dim() - 1; dim >= 0; --dim) {
    reversed_shape.push_back(values.size(dim));
    reversed_dims.push_back(dim);
  }
  return permute(reshape(values, reversed_shape), reversed_dims).contiguous();
}

}  // namespace
}  // namespace spool::detail

namespace spool::io {

using namespace detail;

Tensor load_npy(const std::string& path) {
  const InputFile file(path);
  const auto [text, data_start] = read_npy_header(file);
  const NpyHeader header(path, text);
  const StoredArray array(path, type_of(path, *header.descr), *header.shape);
  array.require_bytes(path, file.size() - data_start);
  const Tensor tensor = array.allocate(path);
  file.read(data_start, impl(tensor).data(), array.bytes);
  array.decode(path, tensor, header.descr->starts_with('>'));
  return *header.fortran_order && tensor.dim() > 1 ? from_fortran_order(tensor) : tensor;
}

void save_npy(const std::string& path, const Tensor& tensor) {
  require_storable(path, tensor);
  const HostBytes values(path, tensor.dtype() == DType::bf16 ? tensor.detach().to(DType::f32) : tensor);
  const StoredType& type = stored_type_of(values.tensor.dtype());
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  type.bytes == 1 ? '|' : '<', type.numpy_code, sizes, tensor.dim() == 1 ? "," : "");
  constexpr size_t prefix_bytes = 10;
  constexpr size_t alignment = 64;
  header.resize((prefix_bytes + header.size() + alignment) / alignment * alignment - prefix_bytes, ' ');
  header.back() = '\n';

  AtomicFile file(path);
  const char version_and_length[] = {1, 0, static_cast<char>(header.size()),
                                     static_cast<char>(header.size() >> 8)};
  file.write(std::string(magic).append(version_and_length, sizeof version_and_length) + header);
  file.write(values.bytes);
  file.commit();
}

}  // namespace spool::io
