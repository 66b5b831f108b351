// safetensors: the length of a JSON header, that header, and the tensors' bytes without gaps.
#include "io/src/safetensors.hpp"

#include <spool/io/checkpoint.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cstring>
#include <set>

#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"
#include "io/src/json.hpp"
#include "io/src/stored_type.hpp"
#include "nn/internal/state.hpp"

namespace spool::detail {
namespace {

constexpr int64_t length_bytes = 8;
constexpr uint64_t longest_header = 16'000'000;  // Over 100,000 tensors; it bounds the work on a bad file.

struct Header : SafetensorsHeader {
  int64_t data_start = 0;
};

/// A sentence on what a file with these first bytes is, if that can be told.
std::string what_else(const std::string& start) {
  if (start.starts_with("PK"))
    return ". It is a zip file, as torch.save writes: use safetensors.torch.save_file instead";
  if (start.starts_with("version")) return ". It looks like a Git LFS pointer: run git lfs pull";
  if (start.starts_with('{')) {
    return ". It looks like JSON: if it is the index of a sharded model, load each file that its weight_map "
           "names, and merge the maps";
  }
  return packing_hint(start);
}

Header read_header(const InputFile& file) {
  const std::string start = file.read(0, length_bytes);
  uint64_t length = 0;
  std::memcpy(&length, start.data(), start.size());
  if (length > longest_header) {
    fail(file.path(), "is not a safetensors file: its header would have {} bytes, and the limit is {}{}",
         length, longest_header, what_else(start));
  }
  const std::string json = file.read(length_bytes, static_cast<int64_t>(length));
  return {parse_safetensors_header(file.path(), json), length_bytes + std::ssize(json)};
}

std::string describe(const std::string& path, const std::string& name) {
  return fmt::format("{}: tensor {}", path, excerpt(name));
}

StoredArray array_of(const std::string& who, const HeaderEntry& entry) {
  const StoredType* type = safetensors_type(entry.dtype);
  if (type == nullptr) fail(who, "has dtype {}, which no dtype of Spool holds", excerpt(entry.dtype));
  return {who, *type, entry.shape};
}

/// Sorts the entries by offset, and checks that they cover the data exactly once.
void check_layout(const InputFile& file, Header& header) {
  std::sort(header.entries.begin(), header.entries.end(),
            [](const HeaderEntry& a, const HeaderEntry& b) { return a.offsets < b.offsets; });
  const auto held = static_cast<uint64_t>(file.size() - header.data_start);
  std::set<std::string_view> names;
  uint64_t covered = 0;
  for (const HeaderEntry& entry : header.entries) {
    const std::string who = describe(file.path(), entry.name);
    const StoredArray array = array_of(who, entry);
    const uint64_t begin = entry.offsets[0];
    const uint64_t end = entry.offsets[1];
    if (!names.insert(entry.name).second) fail(who, "appears twice in the header");
    if (end < begin || end - begin != static_cast<uint64_t>(array.bytes)) {
      fail(who, "{} {} takes {} bytes, but its offsets are {} and {}", entry.dtype, array.shape, array.bytes,
           begin, end);
    }
    if (end > held) fail(who, "is cut off: it ends at byte {} of the data, but the file holds {}", end, held);
    if (begin != covered) {
      fail(who, "{}: it starts at byte {} of the data, and what comes before it ends at {}",
           begin < covered ? "overlaps another" : "leaves a gap", begin, covered);
    }
    covered = end;
  }
  if (covered != held)
    fail(file.path(), "is too long: its tensors take {} bytes, but it holds {}", covered, held);
}

/// Reads as many of an entry's elements as `array` has, from `first` on.
Tensor read_part(const InputFile& file, const Header& header, const HeaderEntry& entry,
                 const StoredArray& array, int64_t first = 0) {
  const std::string who = describe(file.path(), entry.name);
  Tensor tensor = array.allocate(who);
  file.read(header.data_start + static_cast<int64_t>(entry.offsets[0]) + first * array.type->bytes,
            impl(tensor).data(), array.bytes);
  array.decode(who, tensor, false);
  return tensor;
}

/// Calls take(first, values) for runs of an entry's elements that stay in the cache.
template <class Take>
void read_in_runs(const InputFile& file, const Header& header, const HeaderEntry& entry, const Take& take) {
  constexpr int64_t run = 1 << 16;
  const StoredArray whole = array_of(file.path(), entry);
  for (int64_t first = 0; first < whole.shape.numel(); first += run) {
    const uint64_t count[] = {static_cast<uint64_t>(std::min(run, whole.shape.numel() - first))};
    take(first, read_part(file, header, entry, {file.path(), *whole.type, count}, first));
  }
}

LoadReport read_weights(const std::string& path, const nn::Module& model, bool strict) {
  const InputFile file(path);
  Header header = read_header(file);
  check_layout(file, header);
  StateDict shapes;
  std::map<std::string, const HeaderEntry*> entries;
  for (const HeaderEntry& entry : header.entries) {
    const StoredArray array = array_of(path, entry);
    shapes[entry.name] = expand(zeros({}, array.type->dtype), array.shape);
    entries[entry.name] = &entry;
    // A value that does not fit must be found before the model changes.
    if (array.type->convert != nullptr) read_in_runs(file, header, entry, [](int64_t, const Tensor&) {});
  }
  const auto read = [&](const std::string& key, const Tensor& into) {
    const HeaderEntry& entry = *entries.at(key);
    if (!into.is_contiguous()) {
      into.copy_(read_part(file, header, entry, array_of(path, entry)).to(into.device()));
      return;
    }
    read_in_runs(file, header, entry, [&](int64_t first, const Tensor& values) {
      slice(into.view({-1}), 0, first, first + values.numel()).copy_(values.to(into.device()));
    });
  };
  return load_weights(path.c_str(), model.state_dict(), shapes, strict, read);
}

}  // namespace

SafetensorsFile read_safetensors(const std::string& path) {
  return within_memory(path, [&] {
    const InputFile file(path);
    Header header = read_header(file);
    check_layout(file, header);
    SafetensorsFile result{.metadata = std::move(header.metadata)};
    for (const HeaderEntry& entry : header.entries)
      result.tensors.emplace(entry.name, read_part(file, header, entry, array_of(path, entry)));
    return result;
  });
}

}  // namespace spool::detail

namespace spool::io {

using namespace detail;

std::map<std::string, Tensor> load_safetensors(const std::string& path) {
  return read_safetensors(path).tensors;
}

LoadReport load_weights(const std::string& path, const nn::Module& model, nn::LoadOptions options) {
  return within_memory(path, [&] { return read_weights(path, model, options.strict); });
}

Metadata load_safetensors_metadata(const std::string& path) {
  return within_memory(path, [&] { return read_header(InputFile(path)).metadata; });
}

void save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                      const Metadata& metadata) {
  for (const auto& [name, tensor] : tensors) {
    if (name == "__metadata__") fail(path, "the format keeps the name __metadata__ for itself");
    require_storable(describe(path, name), tensor);
  }
  SafetensorsHeader header{.metadata = metadata};
  uint64_t offset = 0;
  // Widest elements first, so that every tensor is aligned for readers that map the file.
  for (const int64_t width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (size_of(tensor.dtype()) != width) continue;
      const Shape shape = tensor.shape();
      const uint64_t end = offset + static_cast<uint64_t>(shape.numel() * width);
      header.entries.push_back({.name = name,
                                .dtype = std::string(stored_type_of(tensor.dtype()).safetensors_name),
                                .shape = {shape.begin(), shape.end()},
                                .offsets = {offset, end}});
      offset = end;
    }
  }
  std::string json = to_json(path, header);
  json.resize((json.size() + 7) / 8 * 8, ' ');
  const uint64_t length = json.size();
  if (length > longest_header)
    fail(path, "its header would have {} bytes, and the limit is {}", length, longest_header);

  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(json);
  for (const HeaderEntry& entry : header.entries) {
    file.write(HostBytes(describe(path, entry.name), tensors.at(entry.name)).bytes);
  }
  file.commit();
}

}  // namespace spool::io
