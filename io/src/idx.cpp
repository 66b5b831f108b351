// IDX: two zero bytes, a type code, the rank, the sizes and the values, all big-endian.
#include <spool/io/tensor_files.hpp>

#include <algorithm>

#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"
#include "io/src/stored_type.hpp"

namespace spool::detail {
namespace {

const StoredType* idx_type(char code) {
  switch (code) {
    case 0x08: return safetensors_type("U8");
    case 0x09: return safetensors_type("I8");
    case 0x0B: return safetensors_type("I16");
    case 0x0C: return safetensors_type("I32");
    case 0x0D: return safetensors_type("F32");
    case 0x0E: return safetensors_type("F64");
    default: return nullptr;
  }
}

StoredArray read_idx_header(const std::string& path, InputStream& stream) {
  const auto next_word = [&] {
    std::string word = stream.read(4);
    if (word.size() < 4) fail(path, "is cut off: it ends inside its IDX header");
    return word;
  };
  const std::string magic = next_word();
  const StoredType* type = idx_type(magic[2]);
  if (magic[0] != 0 || magic[1] != 0 || type == nullptr) {
    fail(path, "is not an IDX file: it starts with {}, not with two zero bytes and a type code{}",
         excerpt(magic), packing_hint(magic + stream.read(512)));
  }
  std::vector<uint64_t> sizes(static_cast<uint8_t>(magic[3]));
  for (uint64_t& size : sizes) {
    for (const char byte : next_word()) size = size << 8 | static_cast<uint8_t>(byte);
  }
  return {path, *type, sizes};
}

Tensor read_idx(const std::string& path) {
  InputStream stream(path);
  const StoredArray array = read_idx_header(path, stream);
  const int64_t room = stream.size_bound() - 4 * (1 + array.shape.rank());
  if (array.bytes > room) {
    if (!stream.is_gzipped()) array.require_bytes(path, room);
    fail(path,
         "is cut off: its header promises {}, which takes {} bytes, but its gzip data can hold at most {}",
         array.shape, array.bytes, room);
  }
  // Only unpacking tells how much a gzipped file holds, so the tensor is allocated afterwards.
  const std::string values = stream.read(array.bytes);
  array.require_bytes(path, std::ssize(values));
  if (!stream.read(1).empty()) {
    fail(path, "is too long: it goes on after the {} bytes of {} that its header promises", array.bytes,
         array.shape);
  }
  Tensor tensor = array.allocate(path);
  std::copy(values.begin(), values.end(), reinterpret_cast<char*>(impl(tensor).data()));
  array.decode(path, tensor, true);
  return tensor;
}

}  // namespace
}  // namespace spool::detail

spool::Tensor spool::io::load_idx(const std::string& path) {
  return detail::within_memory(path, [&] { return detail::read_idx(path); });
}
