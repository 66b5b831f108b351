// What the library asks of the operating system. One file for each system implements it. Names are UTF-8.
#pragma once
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace spool::detail {

#ifdef _WIN32
using Descriptor = intptr_t;
#else
using Descriptor = int;
#endif

/// Throws "path: cannot action: what errno says". The errors of both kinds of file have that form.
[[noreturn]] void fail_with_errno(const std::string& path, const char* action);

/// A regular file, whose size is known before anything is allocated for it.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }
  void read(int64_t offset, void* out, int64_t bytes) const;
  std::string read(int64_t offset, int64_t bytes) const;

 private:
  /// 0 only at the end of the file.
  int64_t read_some(int64_t offset, void* out, int64_t bytes) const;

  std::string path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

/// Opens a file or a pipe for reading bytes, or throws.
std::FILE* open_stream(const std::string& path);

/// Writes beside `path`, and takes its place in commit(). Without that call nothing changes.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  /// Brings out any error of writing. To replace several files together, sync all before the first commit().
  void sync();
  void commit();

 private:
  std::string path_;
  std::string destination_;  ///< The path with its links followed.
  std::string temporary_;    ///< Empty when writing straight to a device or a pipe.
  Descriptor descriptor_ = -1;
};

/// While any lives, SIGINT and SIGTERM only raise a flag. The last one to go puts the earlier handlers back.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  static bool received();
};

/// 0 unless `out` is a terminal that can wipe a line.
size_t terminal_columns(std::FILE* out);
/// Large tables and weights are otherwise slowed by misses in the address translation cache.
void ask_for_huge_pages(void* block, size_t bytes);
/// Fewer than `cores` if a CPU quota on this process, as from a container or systemd, is less.
int cores_within_quota(int cores);
bool has_arm_dot_products();
/// Has the child of each later fork call `handler`.
bool call_after_fork(void (*handler)());
/// For one handler, which forked children do not call. Only glibc tells the status; elsewhere it is 0.
void call_at_exit(void (*handler)(int status));

/// On POSIX, std::lgamma writes the sign to a global, on which threads would race.
double reentrant_lgamma(double x);

}  // namespace spool::detail
