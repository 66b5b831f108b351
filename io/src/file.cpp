#include "io/src/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "core/internal/tensor_impl.hpp"

namespace spool::detail {
namespace {

[[noreturn]] void fail_with_errno(const std::string& path, const char* action) {
  fail(path, "cannot {}: {}", action, std::generic_category().message(errno));
}

void sync_folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  const std::string folder = slash == std::string::npos ? "." : path.substr(0, slash + 1);
  // The new file is in place by now, so a file system that cannot sync a folder is no reason to fail.
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

/// Unlike realpath(), this follows a link to a file that is yet to be made.
std::string follow_links(std::filesystem::path path) {
  for (std::error_code is_no_link;;) {
    const std::filesystem::path target = std::filesystem::read_symlink(path, is_no_link);
    if (is_no_link) return path.string();
    path = path.parent_path() / target;
  }
}

/// As far as this user may: only root can give a file away, but its group can often be kept.
void copy_access(const struct stat& from, int descriptor) {
  [[maybe_unused]] const bool has_group = ::fchown(descriptor, from.st_uid, from.st_gid) == 0 ||
                                          ::fchown(descriptor, static_cast<uid_t>(-1), from.st_gid) == 0;
  ::fchmod(descriptor, from.st_mode & 0777);
}

}  // namespace

// O_NONBLOCK, so that a pipe without a writer is refused and not waited for.
InputFile::InputFile(const std::string& path)
    : path_(path), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_with_errno(path, "open");
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail(path, "is not a regular file");
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::read(int64_t offset, void* out, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = ::pread(descriptor_, static_cast<char*>(out) + done,
                                  static_cast<size_t>(bytes - done), offset + done);
    if (count == 0)
      fail(path_, "is cut off: it ends at byte {}, before byte {}", offset + done, offset + bytes);
    if (count < 0 && errno != EINTR) fail_with_errno(path_, "read");
    done += std::max<ssize_t>(count, 0);
  }
}

std::string InputFile::read(int64_t offset, int64_t bytes) const {
  if (bytes > size_ - offset) fail(path_, "is cut off: it has {} bytes, but needs {}", size_, offset + bytes);
  std::string result(static_cast<size_t>(bytes), '\0');
  read(offset, result.data(), bytes);
  return result;
}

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
  source_->file = std::fopen(path.c_str(), "rbe");
  if (source_->file == nullptr) fail_with_errno(path, "open");
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) stored_bytes_ = status.st_size;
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

AtomicFile::AtomicFile(const std::string& path) : path_(path), destination_(path) {
  struct stat earlier {};
  const bool exists = ::stat(path.c_str(), &earlier) == 0;
  if (!exists && errno == ELOOP) fail_with_errno(path, "write");
  if (exists && !S_ISREG(earlier.st_mode)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    destination_ = follow_links(path);
    static std::atomic<unsigned> serial = 0;
    do {
      temporary_ = fmt::format("{}.tmp-{}-{}", destination_, ::getpid(), serial++);
      descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    if (descriptor_ >= 0 && exists) copy_access(earlier, descriptor_);
  }
  if (descriptor_ < 0) fail_with_errno(path, "write");
}

AtomicFile::~AtomicFile() {
  ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with_errno(path_, "write");
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  }
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  if (::fsync(descriptor_) != 0) fail_with_errno(path_, "write");
  if (::rename(temporary_.c_str(), destination_.c_str()) != 0) fail_with_errno(path_, "write");
  temporary_.clear();
  sync_folder_of(destination_);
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
