// What is the same on all systems.
#include "core/internal/system.hpp"

#include <cerrno>
#include <system_error>

#include "core/internal/fail.hpp"

namespace spool::detail {

void fail_with_errno(const std::string& path, const char* action) {
  fail(path, "cannot {}: {}", action, std::generic_category().message(errno));
}

void InputFile::read(int64_t offset, void* out, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const int64_t count = read_some(offset + done, static_cast<char*>(out) + done, bytes - done);
    if (count == 0)
      fail(path_, "is cut off: it ends at byte {}, before byte {}", offset + done, offset + bytes);
    done += count;
  }
}

std::string InputFile::read(int64_t offset, int64_t bytes) const {
  if (bytes > size_ - offset) fail(path_, "is cut off: it has {} bytes, but needs {}", size_, offset + bytes);
  std::string result(static_cast<size_t>(bytes), '\0');
  read(offset, result.data(), bytes);
  return result;
}

}  // namespace spool::detail
