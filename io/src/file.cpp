#include "io/internal/file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <system_error>

#include "core/internal/paths.hpp"
#include "core/internal/tensor_impl.hpp"

namespace spool::detail {

// gzread() would stop without a word at the first byte between two members that starts none.
struct InputStream::Source {
  ~Source() {
    inflateEnd(&zlib);
    if (file != nullptr) std::fclose(file);
  }
  void skip(size_t bytes) {
    zlib.next_in += bytes;
    zlib.avail_in -= static_cast<uInt>(bytes);
  }
  std::string_view unread() const { return {reinterpret_cast<const char*>(zlib.next_in), zlib.avail_in}; }

  std::FILE* file = nullptr;
  z_stream zlib{};
  Bytef buffer[1 << 16];
};

InputStream::InputStream(const std::string& path) : path_(path), source_(std::make_unique<Source>()) {
  source_->file = open_stream(path);
  std::error_code has_no_size;
  stored_bytes_ =
      static_cast<int64_t>(std::filesystem::file_size(system_path(path), has_no_size));  // Or else -1.
  is_gzipped_ = has_input() && source_->unread().starts_with("\x1F\x8B");
  constexpr int gzip_format = 16 + MAX_WBITS;
  if (is_gzipped_ && inflateInit2(&source_->zlib, gzip_format) != Z_OK) throw std::bad_alloc();
}

InputStream::~InputStream() = default;

bool InputStream::has_input() {
  if (source_->zlib.avail_in > 0) return true;
  source_->zlib.next_in = source_->buffer;
  source_->zlib.avail_in =
      static_cast<uInt>(std::fread(source_->buffer, 1, sizeof source_->buffer, source_->file));
  if (std::ferror(source_->file) != 0) fail_with_errno(path_, "read");
  return source_->zlib.avail_in > 0;
}

void InputStream::unpack(std::string& bytes, size_t most) {
  z_stream& zlib = source_->zlib;
  // Tapes and some archivers pad a member with zeros.
  if (!in_member_ && *zlib.next_in == 0) return source_->skip(1);
  bytes.resize(bytes.size() + most);
  zlib.next_out = reinterpret_cast<Bytef*>(bytes.data() + bytes.size() - most);
  zlib.avail_out = static_cast<uInt>(most);
  const int status = inflate(&zlib, Z_NO_FLUSH);
  if (status != Z_OK && status != Z_STREAM_END)
    fail(path_, "is damaged: its gzip data does not unpack ({})",
         zlib.msg != nullptr ? zlib.msg : zError(status));
  bytes.resize(bytes.size() - zlib.avail_out);
  in_member_ = status == Z_OK;
  if (!in_member_) inflateReset(&zlib);
}

int64_t InputStream::size_bound() const {
  constexpr int64_t best_deflate_ratio = 1032;
  if (stored_bytes_ < 0) return INT64_MAX;
  return stored_bytes_ * (is_gzipped() ? best_deflate_ratio : 1);
}

std::string InputStream::read(int64_t limit) {
  std::string bytes;
  bytes.reserve(static_cast<size_t>(std::min(limit, std::max<int64_t>(stored_bytes_, 0))));
  while (std::ssize(bytes) < limit && has_input()) {
    const auto most = static_cast<size_t>(std::min<int64_t>(limit - std::ssize(bytes), 1 << 16));
    if (is_gzipped_) {
      unpack(bytes, most);
    } else {
      const std::string_view piece = source_->unread().substr(0, most);
      bytes += piece;
      source_->skip(piece.size());
    }
  }
  if (std::ssize(bytes) < limit && in_member_) fail(path_, "is cut off: it ends inside its gzip data");
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

Tensor allocate_for(std::string_view who, const Shape& shape, DType dtype) {
  try {
    return allocate_host(shape, dtype);
  } catch (const Error& error) {
    fail(who, "{}", error.what());
  }
}

std::string packing_hint(std::string_view start) {
  const auto has = [&](size_t at, std::string_view magic) {
    return start.size() >= at && start.substr(at).starts_with(magic);
  };
  const char* packer = has(0, "\x1F\x8B\x08")                 ? "gzip"
                       : has(0, "BZh") && has(4, "1AY&")      ? "bzip2"
                       : has(0, "\xFD\x37zXZ")                ? "xz"
                       : has(0, "\x28\xB5\x2F\xFD")           ? "zstd"
                       : has(0, "7z\xBC\xAF")                 ? "7-Zip"
                       : has(257, "ustar") && start[256] == 0 ? "tar"
                                                              : nullptr;
  return packer == nullptr ? "" : fmt::format(". It is packed with {}: unpack it first", packer);
}

std::string excerpt(std::string_view text, size_t longest) {
  std::string result = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool continues_a_letter = (byte & 0xC0) == 0x80;
    if (result.size() > longest + (continues_a_letter ? 3 : 0)) return result + "...\"";
    result += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, character);
  }
  return result + '"';
}

}  // namespace spool::detail
