#include "onnx/src/graph.hpp"

#include <algorithm>

namespace spool::detail::onnx {
namespace {
constexpr int64_t codes_by_dtype[] = {1, 11, 10, 16, 3, 2, 6, 7, 9};
}

int64_t type_code(DType dtype) { return codes_by_dtype[static_cast<int>(dtype)]; }

std::optional<DType> dtype_for(int64_t code) {
  const int64_t* found = std::ranges::find(codes_by_dtype, code);
  if (found == std::end(codes_by_dtype)) return std::nullopt;
  return static_cast<DType>(found - codes_by_dtype);
}

std::string type_name(int64_t code) {
  static constexpr const char* names[] = {
      "UNDEFINED",      "FLOAT",    "UINT8",        "INT8",           "UINT16",
      "INT16",          "INT32",    "INT64",        "STRING",         "BOOL",
      "FLOAT16",        "DOUBLE",   "UINT32",       "UINT64",         "COMPLEX64",
      "COMPLEX128",     "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2",
      "FLOAT8E5M2FNUZ", "UINT4",    "INT4",         "FLOAT4E2M1",     "FLOAT8E8M0",
      "UINT2",          "INT2"};
  return code >= 0 && code < std::ssize(names) ? names[code] : "type " + std::to_string(code);
}

}  // namespace spool::detail::onnx
