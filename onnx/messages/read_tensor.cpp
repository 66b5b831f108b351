#include <charconv>
#include <cstring>

#include "core/internal/paths.hpp"
#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"
#include "onnx/messages/proto.hpp"

namespace spool::detail::onnx {
namespace {

namespace fs = std::filesystem;

Shape stored_shape(const proto::TensorProto& message, const std::string& who, int64_t max_elements) {
  if (message.dims_size() > Shape::max_rank)
    fail(who, "has {} dims, past the limit of {}", message.dims_size(), Shape::max_rank);
  const Shape shape = Ints(message.dims().begin(), message.dims().end());
  double count = 1;
  for (const int64_t size : shape) {
    if (size < 0) fail(who, "has a negative size in its shape {}", shape);
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (count > static_cast<double>(max_elements))
    fail(who, "has shape {}, past the limit of {} elements (max_elements)", shape, max_elements);
  return shape;
}

/// Links are followed, since one might lead out of the folder.
std::string path_within(const fs::path& model, const std::string& location, const std::string& who) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(fs::absolute(model).parent_path(), error);
  const fs::path relative = system_path(location).lexically_normal();
  const bool looks_inside = !location.empty() && location.find('\0') == std::string::npos &&
                            !relative.has_root_path() && *relative.begin() != "..";
  const fs::path target = looks_inside ? fs::weakly_canonical(folder / relative, error) : fs::path();
  const auto is_below = [&](const fs::path& top) {
    return !top.empty() &&
           std::mismatch(top.begin(), top.end(), target.begin(), target.end()).first == top.end();
  };
  // A download cache links both the model and its data into one other folder.
  if (!is_below(folder) &&
      target.parent_path() != fs::weakly_canonical(fs::absolute(model), error).parent_path())
    fail(who, "has its data in {}, which is outside the model's folder", excerpt(location));
  if (!fs::is_regular_file(target, error))
    fail(who, "has its data in {}, but there is no such file beside the model", excerpt(location));
  return name_of(target);
}

/// Values narrower than their field, f16's bits among them, are its low bytes.
template <class Field>
Tensor from_field(const Field& field, const Shape& shape, DType dtype, const std::string& who) {
  if (field.size() != shape.numel())
    fail(who, "has {} values, but its shape {} takes {}", field.size(), shape, shape.numel());
  const Tensor tensor = allocate_for(who, shape, dtype);
  const auto width = static_cast<size_t>(size_of(dtype));
  std::byte* out = impl(tensor).data();
  for (const auto& value : field) std::memcpy(std::exchange(out, out + width), &value, width);
  return tensor;
}

}  // namespace

TensorReader::Extent TensorReader::external_extent(const proto::TensorProto& message, const std::string& who,
                                                   int64_t bytes) {
  std::string location;
  int64_t offset = 0;
  for (const proto::StringStringEntryProto& entry : message.external_data()) {
    const std::string& text = entry.value();
    if (entry.key() == "location") location = text;
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? offset : bytes;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size() || number < 0)
      fail(who, "has {} for the {} of its external data", excerpt(text), entry.key());
  }
  const std::string path = path_within(system_path(path_), location, who);
  const int64_t size = InputFile(path).size();
  if (bytes < 0) bytes = std::max<int64_t>(size - offset, 0);
  if (offset > size || bytes > size - offset) {
    fail(who, "needs {} bytes from byte {} of {}, which is cut off at {}", bytes, offset, excerpt(location),
         size);
  }
  constexpr int64_t most_passes = 8;
  if ((bytes_read_[path] += bytes) / most_passes > size)
    fail(who, "and the other tensors take the bytes of {} over {} times", excerpt(location), most_passes);
  return {path, offset, bytes};
}

Tensor TensorReader::read(proto::TensorProto& message, bool takes) {
  const std::string who = fmt::format("{}: tensor {}", path_, excerpt(message.name()));
  const std::optional<DType> dtype = dtype_for(message.data_type());
  const Shape shape = stored_shape(message, who, max_elements_);
  const int64_t bytes = dtype ? shape.numel() * size_of(*dtype) : -1;
  if (message.has_segment()) fail(who, "is stored in segments, which is not supported");

  std::optional<Extent> extent;
  if (message.data_location() == proto::TensorProto::EXTERNAL) extent = external_extent(message, who, bytes);
  if (extent && !(takes && dtype)) {
    message.set_raw_data(InputFile(extent->path).read(extent->offset, extent->bytes));
    message.clear_data_location();
    message.clear_external_data();
    extent.reset();
  }
  if (!dtype) return {};

  Tensor tensor;
  if (extent || message.has_raw_data()) {
    const int64_t held = extent ? extent->bytes : std::ssize(message.raw_data());
    if (held != bytes) fail(who, "has {} bytes, but {} {} takes {}", held, *dtype, shape, bytes);
    tensor = allocate_for(who, shape, *dtype);
    if (extent) InputFile(extent->path).read(extent->offset, impl(tensor).data(), bytes);
    if (!extent && bytes > 0)
      std::memcpy(impl(tensor).data(), message.raw_data().data(), message.raw_data().size());
  } else {
    tensor = dtype == DType::f32   ? from_field(message.float_data(), shape, *dtype, who)
             : dtype == DType::f64 ? from_field(message.double_data(), shape, *dtype, who)
             : dtype == DType::i64 ? from_field(message.int64_data(), shape, *dtype, who)
                                   : from_field(message.int32_data(), shape, *dtype, who);
  }
  if (dtype == DType::boolean) {
    for (std::byte& value : std::span(impl(tensor).data(), static_cast<size_t>(bytes)))
      value = std::byte{value != std::byte{0}};
  }
  if (takes) {
    // Clearing would keep the memory.
    delete message.release_raw_data();
    google::protobuf::RepeatedField<float>().Swap(message.mutable_float_data());
    message.clear_double_data();
    message.clear_int64_data();
    message.clear_int32_data();
  }
  return tensor;
}

}  // namespace spool::detail::onnx
