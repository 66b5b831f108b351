// Times one load of a file: `bench_files read|safetensors|csv|libsvm PATH` prints the best seconds of three
// and the peak MB. files.py makes the files, and sets the figures beside those of pandas and scikit-learn.
#include <sys/mman.h>

#include <spool/io.hpp>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>

namespace {

using namespace spool;

/// Into huge pages, as tensors have them; with small ones it takes three times as long.
void plain_read(const std::string& path) {
  const auto size = std::filesystem::file_size(path);
  void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(bytes, size, MADV_HUGEPAGE);
  std::ifstream(path, std::ios::binary).read(static_cast<char*>(bytes), static_cast<std::streamsize>(size));
  munmap(bytes, size);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, std::function<void(const std::string&)>> loaders{
      {"read", plain_read},
      {"safetensors", io::load_safetensors},
      {"csv", [](const std::string& path) { io::load_csv(path, {.target = "y", .quiet = true}); }},
      {"libsvm", [](const std::string& path) { io::load_libsvm(path); }}};
  if (argc != 3 || !loaders.contains(argv[1])) {
    std::fputs("usage: bench_files read|safetensors|csv|libsvm PATH\n", stderr);
    return 1;
  }
  double best = 1e30;
  for (int round = 0; round < 3; ++round) {
    const auto start = std::chrono::steady_clock::now();
    loaders.at(argv[1])(argv[2]);
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  // Not getrusage(), whose peak starts from that of the parent process.
  std::ifstream status("/proc/self/status");
  double peak_kb = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> peak_kb;
  }
  std::printf("%g %g\n", best, peak_kb * 1024 / 1e6);
}
