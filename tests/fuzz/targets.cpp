// One libFuzzer target for each reader; run.sh builds and runs them.
#include "tests/fuzz/onnx_reader.hpp"
#include "tests/fuzz/readers.hpp"

using namespace spool::fuzz;

namespace {

/// A spool::Error is a right answer to bad input.
int try_reader(void (*read)(std::string_view), const char* data, size_t size) {
  try {
    read({data, size});
  } catch (const spool::Error&) {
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
int fuzz_onnx(const char* data, size_t size) { return try_reader(onnx_model, data, size); }
int fuzz_csv(const char* data, size_t size) { return try_reader(csv, data, size); }
}
