// One libFuzzer target for each reader; run.sh builds and runs them.
// A spool::Error is a right answer to bad input. What is accepted must also hold together.
#include <sys/mman.h>
#include <unistd.h>

#include <spool/io/csv.hpp>
#include <spool/io/libsvm.hpp>
#include <spool/io/tensor_files.hpp>
#include <spool/ops/sparse.hpp>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

using namespace spool;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "does not hold: %s\n", what);
  std::abort();
}

/// Runs what must succeed, now that the input has been accepted.
template <class Check>
void accepted(const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    require(false, error.what());
  }
}

/// The path of a file in memory that holds `bytes` until the next call.
std::string file_of(std::string_view bytes) {
  static const int descriptor = memfd_create("sample", 0);
  require(
      ftruncate(descriptor, 0) == 0 && pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
      "the sample is written");
  return "/proc/self/fd/" + std::to_string(descriptor);
}

void require_within(const Tensor& values, size_t bytes) {
  require(static_cast<size_t>(values.numel()) <= bytes, "a tensor is no larger than its file");
}

void safetensors(std::string_view bytes) {
  // Bare JSON is given its length, which mutations would seldom keep right.
  std::string file(bytes);
  if (bytes.starts_with('{')) {
    const uint64_t length = bytes.rfind('}') + 1;
    file.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  }
  for (const auto& entry : io::load_safetensors(file_of(file))) require_within(entry.second, bytes.size());
}

void npy(std::string_view bytes) { require_within(io::load_npy(file_of(bytes)), bytes.size()); }

void idx(std::string_view bytes) { require_within(io::load_idx(file_of(bytes)), bytes.size() * 1032); }

void libsvm(std::string_view bytes) {
  const io::LibsvmOptions narrow{.base = 1, .width = 5, .drop_extra = true};
  const io::LibsvmData data =
      io::load_libsvm(file_of(bytes), bytes.size() % 4 == 0 ? narrow : io::LibsvmOptions());
  accepted([&] {
    const CsrArrays arrays = csr_arrays(data.features);
    sparse_csr(arrays.row_ptr, arrays.cols, arrays.values, data.features.shape());  // Checks every index.
    require(data.labels.numel() == data.features.size(0), "each row has a label");
  });
}

/// A table, and after a NUL perhaps an encoding to read it by.
void csv(std::string_view bytes) {
  const size_t end = bytes.find('\0');
  io::CsvOptions options{.target = bytes.size() % 2 == 0 ? "-1" : "", .quiet = true};
  if (end != std::string_view::npos)
    options.encoding = io::CsvEncoding::from_json(std::string(bytes.substr(end + 1)));
  const std::string path = file_of(bytes.substr(0, end));
  const io::CsvData data = io::load_csv(path, options);
  accepted([&] {
    require(data.features.shape() == Shape{std::ssize(data.lines), std::ssize(data.encoding.feature_names())},
            "each row has a line and each feature a name");
    options.encoding = io::CsvEncoding::from_json(data.encoding.to_json());
    require(options.encoding == data.encoding, "the encoding survives JSON");
  });
  io::load_csv(path, options);
}

int try_reader(void (*read)(std::string_view), const char* data, size_t size) {
  try {
    read({data, size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

}  // namespace

extern "C" {
int fuzz_safetensors(const char* data, size_t size) { return try_reader(safetensors, data, size); }
int fuzz_npy(const char* data, size_t size) { return try_reader(npy, data, size); }
int fuzz_idx(const char* data, size_t size) { return try_reader(idx, data, size); }
int fuzz_libsvm(const char* data, size_t size) { return try_reader(libsvm, data, size); }
int fuzz_csv(const char* data, size_t size) { return try_reader(csv, data, size); }
}
