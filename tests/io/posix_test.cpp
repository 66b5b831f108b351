// Forks, limits, links and owners.
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <spool/io.hpp>
#include <spool/spool.hpp>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "core/internal/cpu_quota.hpp"
#include "core/internal/parallel.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

/// Runs `action` in a child process that may write only `bytes` to a file, and gives its wait status.
int with_file_limit(rlim_t bytes, const std::function<bool()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit limit{bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
    _exit(action() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST_CASE("threads: a product in a forked child finishes") {
  const ForcedWorkers forced(2);
  const auto products_are_right = [] {
    const Tensor a = ones({130, 130});
    return amax(matmul(a, a)).item<int>() == 130 &&
           amax(matmul(a.to(DType::f64), a.to(DType::f64))).item<int>() == 130;
  };
  REQUIRE(products_are_right());
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(products_are_right() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("a save that runs out of room, or is killed half way, leaves the earlier file whole") {
  const nn::Linear model(64, 64);
  const ScratchFile file("earlier");
  const auto save = [&] { io::save_checkpoint(file.path, {model}); };
  CHECK(with_file_limit(5000, [&] {
          std::signal(SIGXFSZ, SIG_IGN);
          return static_cast<bool>(refuses(save, {file.path, "cannot write"}));
        }) == 0);
  CHECK(files_in(file.folder.path()).size() == 1);
  const int status = with_file_limit(5000, [&] {
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    save();
    return true;
  });
  CHECK(WTERMSIG(status) == SIGKILL);
  CHECK(read_bytes(file.path) == "earlier");
}

TEST_CASE("a save goes through a link, and keeps the file's permissions and owner") {
  const ScratchFile file("earlier");
  const std::string link = file.folder / "link";
  REQUIRE(symlink(file.path.c_str(), link.c_str()) == 0);
  REQUIRE(chmod(file.path.c_str(), 0600) == 0);
  const uid_t owner = geteuid() == 0 ? 1234 : geteuid();
  const gid_t group = geteuid() == 0 ? 5678 : getegid();
  // Root of a container that maps no other user cannot give a file away, and then keeps it.
  [[maybe_unused]] const int given = chown(file.path.c_str(), owner, group);
  struct stat before {};
  REQUIRE(stat(file.path.c_str(), &before) == 0);
  io::save_npy(link, ones({1}));
  CHECK(has_values(io::load_npy(file.path), {1}));
  struct stat status {};
  REQUIRE(stat(file.path.c_str(), &status) == 0);
  CHECK((status.st_mode & 0777) == 0600);
  CHECK(status.st_uid == before.st_uid);
  CHECK(status.st_gid == before.st_gid);
}

TEST_CASE("a save through links to nothing makes the file that they name") {
  const ScratchFolder folder;
  REQUIRE(symlink("second", (folder / "first").c_str()) == 0);
  REQUIRE(symlink("file", (folder / "second").c_str()) == 0);
  io::save_npy(folder / "first", ones({1}));
  CHECK(has_values(io::load_npy(folder / "file"), {1}));
  REQUIRE(symlink("loop", (folder / "loop").c_str()) == 0);
  CHECK(refuses([&] { io::save_npy(folder / "loop", ones({1})); }, {"loop: cannot write"}));
}

TEST_CASE("threads: the least quota of a process's cgroups and those above them counts") {
  const ScratchFolder mount;
  const auto put = [&](const std::string& path, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(mount / path).parent_path());
    std::ofstream(mount / path) << text;
  };
  const auto cores_in = [&](const char* groups) {
    put("membership", groups);
    return detail::cores_within_cgroups(16, mount / "membership", mount.path());
  };
  put("user.slice/cpu.max", "600000 100000\n");
  put("user.slice/free.scope/cpu.max", "max 100000\n");
  put("user.slice/job.scope/cpu.max", "250000 100000\n");
  put("cpu/old/cpu.cfs_quota_us", "50000\n");
  put("cpu/old/cpu.cfs_period_us", "100000\n");
  CHECK(cores_in("0::/\n") == 16);
  CHECK(cores_in("0::/user.slice/free.scope\n") == 6);
  CHECK(cores_in("0::/user.slice/job.scope\n") == 2);
  CHECK(cores_in("4:cpuset:/old\n3:cpu,cpuacct:/\n") == 16);
  CHECK(cores_in("4:cpuset:/\n3:cpu,cpuacct:/old\n") == 1);
  put("cpu.max", "400000 100000\n");
  CHECK(cores_in("0::/outside/the/container\n") == 4);
}

}  // namespace
}  // namespace spool::test
