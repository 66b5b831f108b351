#include "io/src/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <system_error>

#include "core/src/tensor_impl.hpp"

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

InputStream::InputStream(const std::string& path) : path_(path), file_(gzopen(path.c_str(), "rbe")) {
  if (file_ == nullptr) fail_with_errno(path, "open");
  gzbuffer(file_, 1 << 16);
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) stored_bytes_ = status.st_size;
}

InputStream::~InputStream() { gzclose(file_); }

bool InputStream::is_gzipped() const { return gzdirect(file_) == 0; }

int64_t InputStream::size_bound() const {
  constexpr int64_t best_deflate_ratio = 1032;
  if (stored_bytes_ < 0) return INT64_MAX;
  return stored_bytes_ * (is_gzipped() ? best_deflate_ratio : 1);
}

std::string InputStream::read(int64_t limit) {
  std::string bytes;
  const int64_t expected = std::min(limit, std::max<int64_t>(stored_bytes_, 0));
  const int64_t step = std::clamp<int64_t>(expected, 1 << 12, 1 << 20);
  bytes.reserve(static_cast<size_t>(expected + step));
  for (int64_t done = 0; done < limit;) {
    const auto wanted = static_cast<unsigned>(std::min(step, limit - done));
    bytes.resize(static_cast<size_t>(done) + wanted);
    const int count = gzread(file_, bytes.data() + done, wanted);
    int error = Z_OK;
    gzerror(file_, &error);
    if (error == Z_ERRNO) fail_with_errno(path_, "read");
    if (error == Z_BUF_ERROR) fail(path_, "is cut off: its gzip data ends after {} bytes", gzoffset(file_));
    if (error != Z_OK) fail(path_, "is damaged: its gzip data does not unpack ({})", zError(error));
    done += count;
    bytes.resize(static_cast<size_t>(done));
    if (count < static_cast<int>(wanted)) break;
  }
  return bytes;
}

AtomicFile::AtomicFile(const std::string& path) : path_(path), destination_(path) {
  struct stat earlier {};
  const bool exists = ::stat(path.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    char resolved[PATH_MAX];
    if (exists && ::realpath(path.c_str(), resolved) != nullptr) destination_ = resolved;
    static std::atomic<unsigned> serial = 0;
    do {
      temporary_ = fmt::format("{}.tmp-{}-{}", destination_, ::getpid(), serial++);
      descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    if (descriptor_ >= 0 && exists) ::fchmod(descriptor_, earlier.st_mode & 0777);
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
