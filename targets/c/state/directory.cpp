// Writes the directory, and reads an image by it.
#include "targets/c/state/directory.hpp"

#include <spool/compiler/export_c.hpp>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/internal/system.hpp"
#include "core/internal/tensor_impl.hpp"
#include "targets/c/kernels/crc.h"
#include "targets/c/kernels/model.h"
#include "targets/c/tensors.hpp"

namespace spool::detail::c {
namespace {

constexpr const char* reader_name = "read_image";
/// A tensor's entry has its place in this list.
constexpr std::array image_dtypes{DType::f32, DType::f64, DType::i8,     DType::u8,
                                  DType::i32, DType::i64, DType::boolean};

uint64_t hash_of_tensors(const std::map<std::string, Tensor>& tensors) {
  uint64_t hash = hashed("");
  for (const auto& [name, tensor] : tensors) {
    const Tensor dense = tensor.detach().to(Device::cpu).to_dense().contiguous();
    const TensorImpl& self = impl(dense);
    hash = hashed(fmt::format("{} {} {}", name, self.type.dtype, self.type.shape), hash);
    hash = hashed({reinterpret_cast<const char*>(self.data()), static_cast<size_t>(self.type.span_bytes())},
                  hash);
  }
  return hash;
}

/// Anywhere in a copy of flash. Empty if there is none.
std::string_view newest_image(std::string_view flash, model_image_header& newest) {
  std::string_view image;
  model_image_header header;
  for (size_t at = flash.find("SPOL"); at != flash.npos && at + sizeof header <= flash.size();
       at = flash.find("SPOL", at + 1)) {
    std::memcpy(&header, &flash[at], sizeof header);
    if (header.header_crc != continue_crc(0, &header, offsetof(model_image_header, header_crc)) ||
        header.bytes < sizeof header || header.bytes % 8 != 0 || header.bytes > flash.size() - at ||
        header.content_crc !=
            continue_crc(0, flash.data() + at + sizeof header, header.bytes - sizeof header)) {
      continue;
    }
    if (!image.empty() && header.sequence - newest.sequence >= 0x80000000U) continue;
    image = flash.substr(at, header.bytes);
    newest = header;
  }
  return image;
}

/// Goes through an image, and refuses to leave it.
struct ImageCursor {
  void require(bool holds) const {
    if (!holds) fail(reader_name, "{}: the image's directory is malformed near byte {}", path, at);
  }
  std::string_view bytes(size_t count) {
    require(at <= image.size() && count <= image.size() - at);
    return image.substr(std::exchange(at, at + (count + 3) / 4 * 4), count);
  }
  uint32_t word() {
    uint32_t value = 0;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }
  Tensor tensor() {
    ImageCursor elements{path, image, word()};
    const uint32_t dtype = word(), rank = word();
    require(dtype < image_dtypes.size() && rank <= Shape::max_rank);
    Shape shape;
    auto size = static_cast<size_t>(size_of(image_dtypes[dtype]));
    for (uint32_t dim = 0; dim < rank; ++dim) {
      shape.push_back(word());
      size *= static_cast<size_t>(shape.back());
      require(size > 0 && size <= image.size());
    }
    const std::string_view values = elements.bytes(size);
    Tensor found = empty(shape, image_dtypes[dtype]);
    std::memcpy(impl(found).data(), values.data(), size);
    return found;
  }

  const std::string& path;
  std::string_view image;
  size_t at;
};

}  // namespace

void Directory::add_part(uint64_t key, int64_t offset, bool is_learned) {
  parts_.insert(parts_.end(), {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32),
                               static_cast<uint32_t>(offset), is_learned ? 1U : 0U});
}

void Directory::add_tensor(const std::string& name, const Tensor& tensor, int64_t offset) {
  const auto add = [&](auto word) { tensors_.push_back(static_cast<uint32_t>(word)); };
  add(name.size());
  for (size_t i = 0; i < name.size(); ++i) {
    if (i % 4 == 0) add(0);
    tensors_.back() |= uint32_t{static_cast<uint8_t>(name[i])} << i % 4 * 8;
  }
  add(offset);
  add(std::ranges::find(image_dtypes, tensor.dtype()) - image_dtypes.begin());
  add(tensor.dim());
  for (const int64_t size : tensor.shape()) add(size);
  ++tensor_count_;
}

std::vector<std::string> Directory::words(int64_t offset,
                                          const std::map<std::string, Tensor>& exported) const {
  std::vector<uint32_t> all = parts_;
  all.insert(all.end(), tensors_.begin(), tensors_.end());
  all.resize((all.size() + 1) / 2 * 2);
  const uint64_t origin = tensor_count_ > 0 ? hash_of_tensors(exported) : 0;
  all.insert(all.end(), {static_cast<uint32_t>(origin), static_cast<uint32_t>(origin >> 32), 0, tensor_count_,
                         static_cast<uint32_t>(parts_.size() / 4), static_cast<uint32_t>(offset)});
  std::vector<std::string> texts(all.size());
  std::ranges::transform(all, texts.begin(), [](uint32_t word) { return fmt::format("0x{:X}U", word); });
  texts[texts.size() - 4] = "sizeof(double)";
  return texts;
}

}  // namespace spool::detail::c

std::map<std::string, spool::Tensor> spool::read_image(const std::string& path,
                                                       const std::map<std::string, Tensor>& exported_from) {
  using namespace detail;
  using c::reader_name;
  const InputFile file(path);
  const std::string flash = file.read(0, file.size());
  model_image_header header{};
  const std::string_view image = c::newest_image(flash, header);
  if (image.empty())
    fail(reader_name, "{}: its {} bytes hold no whole little-endian image", path, flash.size());
  if (header.version != c::image_version) {
    fail(reader_name, "{}: needs an image of version {}, got {}{}", path, c::image_version, header.version,
         header.version == 1
             ? ", which names no tensors; firmware exported anew loads it, and saves it as version 2"
             : "");
  }
  c::ImageCursor cursor{path, image, image.size() - 24};
  uint64_t origin = cursor.word();
  origin |= uint64_t{cursor.word()} << 32;
  const size_t double_bytes = cursor.word(), tensors = cursor.word(), parts = cursor.word();
  cursor.at = cursor.word() + 16 * parts;
  if (tensors == 0) fail(reader_name, "{}: the image holds no tensor that ExportOptions::state named", path);
  if (!exported_from.empty() && origin != c::hash_of_tensors(exported_from))
    fail(reader_name, "{}: the image is of another model, or of this one with other weights at export", path);
  std::map<std::string, Tensor> state;
  for (size_t i = 0; i < tensors; ++i) {
    const std::string name(cursor.bytes(cursor.word()));
    state[name] = cursor.tensor();
    if (state[name].dtype() == DType::f64 && double_bytes != 8)
      fail(reader_name, "{}: {} is f64, but the device's double has {} bytes", path, name, double_bytes);
  }
  return state;
}
