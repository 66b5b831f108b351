#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <mutex>

#include "core/internal/cpu_quota.hpp"
#include "core/internal/fail.hpp"
#include "core/internal/paths.hpp"
#include "core/internal/system.hpp"

namespace spool::detail {
namespace {

/// macOS refuses 2 GiB in one call.
constexpr size_t largest_transfer = size_t{1} << 30;

std::atomic<bool> stop_received = false;
std::mutex signal_guard;
int signal_users = 0;
struct sigaction earlier_interrupt;
struct sigaction earlier_terminate;

void sync_folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  const std::string folder = slash == std::string::npos ? "." : path.substr(0, slash + 1);
  // The new file is in place by now, so a file system that cannot sync a folder is no reason to fail.
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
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

int64_t InputFile::read_some(int64_t offset, void* out, int64_t bytes) const {
  for (;;) {
    const ssize_t count =
        ::pread(descriptor_, out, std::min(static_cast<size_t>(bytes), largest_transfer), offset);
    if (count >= 0) return count;
    if (errno != EINTR) fail_with_errno(path_, "read");
  }
}

std::FILE* open_stream(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) fail_with_errno(path, "open");
  return file;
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
    const ssize_t count = ::write(descriptor_, bytes.data(), std::min(bytes.size(), largest_transfer));
    if (count < 0 && errno != EINTR) fail_with_errno(path_, "write");
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  }
}

void AtomicFile::sync() {
  if (!temporary_.empty() && ::fsync(descriptor_) != 0) fail_with_errno(path_, "write");
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  sync();
  if (::rename(temporary_.c_str(), destination_.c_str()) != 0) fail_with_errno(path_, "write");
  temporary_.clear();
  sync_folder_of(destination_);
}

StopSignals::StopSignals() {
  const std::lock_guard lock(signal_guard);
  if (signal_users++ > 0) return;
  stop_received = false;
  struct sigaction action {};
  action.sa_handler = [](int) { stop_received = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &earlier_interrupt);
  sigaction(SIGTERM, &action, &earlier_terminate);
}

StopSignals::~StopSignals() {
  const std::lock_guard lock(signal_guard);
  if (--signal_users > 0) return;
  sigaction(SIGINT, &earlier_interrupt, nullptr);
  sigaction(SIGTERM, &earlier_terminate, nullptr);
}

bool StopSignals::received() { return stop_received; }

size_t terminal_columns(std::FILE* out) {
  const char* kind = std::getenv("TERM");
  if (out == nullptr || isatty(fileno(out)) == 0 || (kind != nullptr && std::string_view(kind) == "dumb"))
    return 0;
  winsize size{};
  return ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void ask_for_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t huge_page = size_t{2} << 20;
  const size_t skipped = -reinterpret_cast<uintptr_t>(block) % huge_page;
  if (bytes < skipped + huge_page) return;
  madvise(static_cast<char*>(block) + skipped, (bytes - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

int cores_within_quota(int cores) {
  return cores_within_cgroups(cores, "/proc/self/cgroup", "/sys/fs/cgroup");
}

bool has_arm_dot_products() {
#if defined(__linux__) && defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__ARM_FEATURE_DOTPROD)
  return true;
#else
  return false;
#endif
}

bool call_after_fork(void (*handler)()) { return pthread_atfork(nullptr, nullptr, handler) == 0; }

void call_at_exit(void (*handler)(int status)) {
  static const auto saved = handler;
  static const pid_t process = getpid();
  static const auto call = [](int status, void* /*unused*/) {
    if (getpid() == process) saved(status);
  };
#ifdef __GLIBC__
  on_exit(call, nullptr);
#else
  std::atexit([] { call(0, nullptr); });
#endif
}

#ifdef __APPLE__
extern "C" double lgamma_r(double x, int* sign);  // Its header has it only under _REENTRANT.
#endif

double reentrant_lgamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

}  // namespace spool::detail
