#include "core/internal/fail.hpp"
#include "core/internal/paths.hpp"
#include "core/internal/system.hpp"

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <mutex>
#include <vector>

namespace spool::detail {
namespace {

/// One call moves at most a DWORD of bytes.
constexpr int64_t largest_transfer = 1 << 30;

std::atomic<bool> stop_received = false;
std::mutex signal_guard;
int signal_users = 0;
void (*earlier_interrupt)(int);
void (*earlier_terminate)(int);

void note_stop(int kind) {
  stop_received = true;
  std::signal(kind, note_stop);  // Windows has just put the default back.
}

[[noreturn]] void fail_with_last_error(const std::string& path, const char* action) {
  const std::error_code error(static_cast<int>(GetLastError()), std::system_category());
  fail(path, "cannot {}: {}", action, error.default_error_condition().message());
}

std::wstring wide(const std::string& path) {
  try {
    return system_path(path).native();
  } catch (const std::system_error&) {
    fail(path, "a file's name must be UTF-8");
  }
}

HANDLE handle_of(intptr_t descriptor) { return reinterpret_cast<HANDLE>(descriptor); }

/// -1 if it fails. Others may go on with the file, as they can elsewhere.
intptr_t open_file(const std::wstring& path, DWORD access, DWORD creation, DWORD flags = 0,
                   SECURITY_ATTRIBUTES* security = nullptr) {
  return reinterpret_cast<intptr_t>(CreateFileW(path.c_str(), access,
                                                FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                                security, creation, flags, nullptr));
}

/// Who may use the file. Empty if there is none, or the file system does not say.
std::vector<std::byte> access_list_of(const std::wstring& path) {
  DWORD bytes = 0;
  GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &bytes);
  std::vector<std::byte> list(bytes);
  if (GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, list.data(), bytes, &bytes) == 0)
    list.clear();
  return list;
}

}  // namespace

InputFile::InputFile(const std::string& path)
    : path_(path),
      descriptor_(open_file(wide(path), GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS)) {
  if (descriptor_ == -1) fail_with_last_error(path, "open");
  HANDLE file = handle_of(descriptor_);
  BY_HANDLE_FILE_INFORMATION status{};
  if (GetFileType(file) != FILE_TYPE_DISK || GetFileInformationByHandle(file, &status) == 0 ||
      (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    CloseHandle(file);
    fail(path, "is not a regular file");
  }
  size_ = int64_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
}

InputFile::~InputFile() { CloseHandle(handle_of(descriptor_)); }

int64_t InputFile::read_some(int64_t offset, void* out, int64_t bytes) const {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  const auto most = static_cast<DWORD>(std::min(bytes, largest_transfer));
  if (ReadFile(handle_of(descriptor_), out, most, &count, &place) == 0 && GetLastError() != ERROR_HANDLE_EOF)
    fail_with_last_error(path_, "read");
  return count;
}

std::FILE* open_stream(const std::string& path) {
  std::FILE* file = _wfopen(wide(path).c_str(), L"rbN");
  // Windows would say that the permission is missing.
  if (std::error_code ignored; file == nullptr && std::filesystem::is_directory(wide(path), ignored))
    fail(path, "cannot read: it is a folder");
  if (file == nullptr) fail_with_errno(path, "open");
  return file;
}

AtomicFile::AtomicFile(const std::string& path) : path_(path), destination_(path) {
  descriptor_ = open_file(wide(path), GENERIC_WRITE, OPEN_EXISTING);
  if (descriptor_ == -1 && GetLastError() == ERROR_CANT_RESOLVE_FILENAME) fail_with_last_error(path, "write");
  if (descriptor_ != -1 && GetFileType(handle_of(descriptor_)) != FILE_TYPE_DISK) return;
  if (descriptor_ != -1) CloseHandle(handle_of(descriptor_));
  destination_ = name_of(follow_links(wide(path)));
  std::vector<std::byte> access = access_list_of(wide(destination_));
  SECURITY_ATTRIBUTES security{sizeof security, access.empty() ? nullptr : access.data(), FALSE};
  static std::atomic<unsigned> serial = 0;
  do {
    temporary_ = fmt::format("{}.tmp-{}-{}", destination_, GetCurrentProcessId(), serial++);
    descriptor_ = open_file(wide(temporary_), GENERIC_WRITE, CREATE_NEW, 0, &security);
  } while (descriptor_ == -1 && GetLastError() == ERROR_FILE_EXISTS);
  if (descriptor_ == -1) fail_with_last_error(path, "write");
}

AtomicFile::~AtomicFile() {
  if (descriptor_ != -1) CloseHandle(handle_of(descriptor_));
  if (!temporary_.empty()) DeleteFileW(system_path(temporary_).c_str());
}

void AtomicFile::write(std::string_view bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    const auto most = static_cast<DWORD>(std::min<int64_t>(std::ssize(bytes), largest_transfer));
    if (WriteFile(handle_of(descriptor_), bytes.data(), most, &count, nullptr) == 0)
      fail_with_last_error(path_, "write");
  }
}

void AtomicFile::sync() {
  if (!temporary_.empty() && FlushFileBuffers(handle_of(descriptor_)) == 0)
    fail_with_last_error(path_, "write");
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  sync();
  CloseHandle(handle_of(std::exchange(descriptor_, -1)));
  const std::wstring from = wide(temporary_), to = wide(destination_);
  // A file that is open cannot be replaced, and a virus scanner opens each new one for a moment.
  for (DWORD pause = 1;
       MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) == 0;
       pause *= 2) {
    const DWORD error = GetLastError();
    if (pause > 500 || (error != ERROR_ACCESS_DENIED && error != ERROR_SHARING_VIOLATION))
      fail_with_last_error(path_, "write");
    Sleep(pause);
  }
  temporary_.clear();
}

StopSignals::StopSignals() {
  const std::lock_guard lock(signal_guard);
  if (signal_users++ > 0) return;
  stop_received = false;
  earlier_interrupt = std::signal(SIGINT, note_stop);
  earlier_terminate = std::signal(SIGTERM, note_stop);
}

StopSignals::~StopSignals() {
  const std::lock_guard lock(signal_guard);
  if (--signal_users > 0) return;
  std::signal(SIGINT, earlier_interrupt);
  std::signal(SIGTERM, earlier_terminate);
}

bool StopSignals::received() { return stop_received; }

size_t terminal_columns(std::FILE* out) {
  if (out == nullptr || _fileno(out) < 0) return 0;
  HANDLE console = handle_of(_get_osfhandle(_fileno(out)));
  DWORD mode = 0;
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleMode(console, &mode) == 0 || GetConsoleScreenBufferInfo(console, &screen) == 0 ||
      SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) == 0)
    return 0;
  return static_cast<size_t>(screen.srWindow.Right - screen.srWindow.Left + 1);
}

// Large pages need a privilege that programs do not have.
void ask_for_huge_pages(void* /*block*/, size_t /*bytes*/) {}

int cores_within_quota(int cores) { return cores; }

bool has_arm_dot_products() {
  constexpr DWORD dot_products = 43;  // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE, which older headers lack.
  return IsProcessorFeaturePresent(dot_products) != 0;
}

bool call_after_fork(void (* /*handler*/)()) { return true; }

void call_at_exit(void (*handler)(int status)) {
  static const auto saved = handler;
  std::atexit([] { saved(0); });
}

double reentrant_lgamma(double x) { return std::lgamma(x); }

}  // namespace spool::detail
