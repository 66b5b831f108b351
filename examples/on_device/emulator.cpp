#include "examples/on_device/emulator.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <spool/core/error.hpp>

#include <cstdio>
#include <cstring>
#include <fstream>

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it nowhere.

namespace example {
namespace {

template <class T>
void write_records(const std::string& path, const std::vector<T>& records) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(records.data()),
             static_cast<std::streamsize>(records.size() * sizeof(T)));
  if (!file.flush()) throw spool::Error(path + ": cannot write");
}

template <class T>
std::vector<T> read_records(const std::string& path, size_t count) {
  std::vector<T> records(count);
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(records.data()), static_cast<std::streamsize>(count * sizeof(T)));
  if (!file) throw spool::Error(path + ": the firmware wrote too little");
  return records;
}

}  // namespace

void run_in(const std::string& folder, std::vector<std::string> command) {
  std::fflush(stdout);
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  // Otherwise the emulator takes over the terminal, and Ctrl-C with it.
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw spool::Error(command[0] + ": " + std::strerror(error) +
                       "; install Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm");
  }
  if (int status = 0; waitpid(child, &status, 0) < 0 || status != 0) {
    throw spool::Error(command[0] + " failed with status " +
                       std::to_string(WIFEXITED(status) ? WEXITSTATUS(status) : status));
  }
}

DeviceRun run_on_device(const std::string& folder, const std::vector<sample>& stream,
                        const std::vector<sample>& test) {
  write_records(folder + "/stream.bin", stream);
  write_records(folder + "/test.bin", test);
  const std::string firmware = FIRMWARE_FOLDER;
  // clang-format off
  run_in(folder, {"arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard",
                  "-std=c99", "-O2", "-Wall", "-Wextra", "-Wdouble-promotion", "-pedantic", "-Werror",
                  "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections",
                  "--specs=nano.specs", "-nostartfiles", "-T", firmware + "/memory.ld",
                  "-I.", firmware + "/startup.c", firmware + "/semihosting.c", firmware + "/app.c",
                  "net.c", "-lm", "-o", "app.elf"});
  run_in(folder, {"qemu-system-arm", "-M", "mps2-an386", "-nographic", "-nic", "none", "-semihosting",
                  "-kernel", "app.elf"});
  // clang-format on
  return {read_records<outcome>(folder + "/outcome.bin", 1)[0],
          read_records<float>(folder + "/losses.bin", stream.size())};
}

}  // namespace example
