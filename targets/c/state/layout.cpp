#include "targets/c/state/layout.hpp"

#include <algorithm>

#include "targets/c/state/directory.hpp"
#include "targets/c/text.hpp"

namespace spool::detail::c {
namespace {

std::string hash_words(uint64_t hash) {
  return fmt::format("{{0x{:08X}U, 0x{:08X}U}}", hash & 0xFFFFFFFF, hash >> 32);
}

}  // namespace

StateLayout::StateLayout(const std::vector<Function>& functions, const Tensors& tensors,
                         const ExportOptions& options)
    : tensors_(tensors), keys_(functions, tensors, options.state), weights_only_(options.weights_only) {
  Directory directory;
  std::map<std::string, int64_t> offsets;
  int64_t end = image_header_bytes;
  for (size_t i = 0; i < keys_.identities.size(); ++i) {
    const Array& array = tensors.variables()[i];
    const Identity& identity = keys_.identities[i];
    if (weights_only_ && !identity.is_learned) continue;
    directory.add_part(identity.keys[0], end, identity.is_learned);
    offsets["state->" + array.name] = std::exchange(end, end + array.end - array.begin);
  }
  saved_end_ = end + (-end & 7);
  for (const auto& [name, tensor] : options.state) {
    const std::optional<Place> place = tensors.place_of(tensor);
    if (place && offsets.contains(place->array))
      directory.add_tensor(name, tensor, offsets[place->array] + place->first * size_of(tensor.dtype()));
  }
  directory_ = directory.words(saved_end_, options.state);
}

// Padding is spelled out, so that the offsets are the same for every compiler.
std::vector<StateLayout::Member> StateLayout::all_members(const WorkSizes& work) const {
  std::vector<Member> members;
  int64_t end = image_header_bytes;
  const auto add = [&](Member member) {
    member.offset = std::exchange(end, end + member.count * size_of(member.dtype));
    members.push_back(std::move(member));
  };
  const auto add_variables = [&](bool saved) {
    for (size_t i = 0; i < keys_.identities.size(); ++i) {
      const Array& array = tensors_.variables()[i];
      if (saved != (!weights_only_ || keys_.identities[i].is_learned)) continue;
      const bool has_shape = array.shape.rank() > 1 && array.shape.numel() == array.count();
      add({array.dtype, array.name, array.count(),
           array.is_rate ? "By parameter group."
           : has_shape   ? to_string(array.shape)
                         : ""});
    }
  };
  add_variables(true);
  add({DType::u8, "image_padding", -end & 7});
  for (size_t i = 0; i < work_dtypes.size(); ++i)
    add({work_dtypes[i], typed("work", work_dtypes[i]), work[i], "For temporaries; 0 between calls."});
  add({DType::u8, "padding", std::max(-end & 7, image_bytes() - end)});
  add_variables(false);
  add({DType::u8, "last_padding", -end & 7});
  return members;
}

int64_t StateLayout::state_bytes(const WorkSizes& work) const {
  const std::vector<Member> all = all_members(work);
  return all.back().offset + all.back().count;
}

std::string StateLayout::members(const WorkSizes& work) const {
  std::string text;
  for (const auto& [dtype, name, count, comment, offset] : all_members(work)) {
    if (count == 0) continue;
    text += fmt::format("  {} {}[{}];{}{}\n", type_of(dtype), name, count, comment.empty() ? "" : "  // ",
                        comment);
    if (dtype == DType::f64)
      text += fmt::format("#if DBL_MANT_DIG < 53\n  double rest_of_{}[{}];\n#endif\n", name, count);
  }
  return text;
}

std::string StateLayout::image_plan(const WorkSizes& work) const {
  std::map<std::string, int64_t> offsets;
  for (const Member& member : all_members(work)) offsets[member.name] = member.offset;
  std::string parts;
  // An image of version 1 is all the variables, in their order.
  int64_t old_end = image_header_bytes;
  for (size_t i = 0; i < keys_.identities.size(); ++i) {
    const Array& array = tensors_.variables()[i];
    for (const uint64_t key : keys_.identities[i].keys) {
      parts += fmt::format("    {{{}, {}, {}, {}}},  // {}\n", hash_words(key), offsets[array.name],
                           array.end - array.begin, old_end, array.name);
    }
    old_end += array.end - array.begin;
  }
  return fmt::format(R"(static const image_part wanted_parts[] = {{
{}    {{{{0, 0}}, 0, 0, 0}}}};
{}
// No table, since one that holds addresses may end up in RAM.
static image_plan wanted_image(void) {{
  image_plan plan = {{.header = {{.magic = 0x{:X}U, .version = {}, .hash = {}, .bytes = {}}},
                     .version1_hash = {},
                     .version1_bytes = {},
                     .directory_bytes = sizeof wanted_directory}};
  plan.parts = wanted_parts;
  plan.directory = wanted_directory;
  return plan;
}}

)",
                     parts,
                     wrapped("static const uint32_t wanted_directory[] = {" + listed(directory_) + "};"),
                     image_magic, image_version, hash_words(keys_.model), image_bytes(),
                     hash_words(tensors_.version1_hash()), old_end + (-old_end & 7));
}

}  // namespace spool::detail::c
