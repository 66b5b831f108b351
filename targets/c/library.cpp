#include "targets/c/library.hpp"

#include <algorithm>
#include <iterator>
#include <set>
#include <sstream>
#include <utility>

#include "core/internal/fail.hpp"

namespace spool::detail::c {
namespace {

std::vector<std::string> words_of(std::string_view list) {
  std::istringstream words{std::string(list)};
  return {std::istream_iterator<std::string>(words), {}};
}

void add_piece(Pieces& pieces, std::string_view heading, std::string_view text, std::optional<DType> dtype) {
  const size_t colon = std::min(heading.find(':'), heading.size());
  const Piece piece{text.substr(0, text.find_last_not_of('\n') + 1), dtype,
                    words_of(heading.substr(std::min(colon + 1, heading.size())))};
  for (const std::string& name : words_of(heading.substr(0, colon))) {
    if (!pieces.emplace(dtype ? typed(name, *dtype) : name, piece).second)
      fail(who, "the C kernels define {} twice", name);
  }
}

/// The C preprocessor instantiates the templates, as it does in targets/formulas/formulas.h.
std::string template_macros(DType dtype) {
  return fmt::format(
      "#undef scalar\n#undef TYPED\n#undef MATH\n"
      "#define scalar {}\n#define TYPED(name) name##_{}\n#define MATH(name) name{}\n\n",
      type_of(dtype), suffix_of(dtype), dtype == DType::f32 ? "##f" : "");
}

struct Definitions {
  void add(const std::string& name) {
    if (!pieces.contains(name)) fail(who, "the C kernels lack {}", name);
    const Piece& piece = pieces.at(name);
    if (!written.emplace(piece.text.data(), piece.dtype).second) return;
    for (const std::string& need : piece.needs)
      add(piece.dtype && !pieces.contains(need) ? typed(need, *piece.dtype) : need);
    if (piece.dtype && std::exchange(dtype, piece.dtype) != piece.dtype)
      text += template_macros(*piece.dtype);
    text.append(piece.text).append("\n\n");
  }

  const Pieces& pieces;
  std::set<std::pair<const char*, std::optional<DType>>> written;
  std::optional<DType> dtype;
  std::string text;
};

}  // namespace

Pieces pieces_of(std::span<const std::string_view> files) {
  constexpr std::string_view piece_mark = "\n// --- ";
  constexpr std::string_view dtypes_mark = "\n// Dtypes: ";
  Pieces pieces;
  for (const std::string_view file : files) {
    for (size_t at = file.find(piece_mark); at != file.npos; at = file.find(piece_mark, at + 1)) {
      const auto line = [&](size_t start) { return file.substr(start, file.find('\n', start) - start); };
      const std::string_view heading = line(at + piece_mark.size());
      const std::string_view rest = file.substr(at + piece_mark.size() + heading.size() + 1);
      const std::string_view text = rest.substr(0, std::min(rest.find(piece_mark), rest.find(dtypes_mark)));
      const size_t section = file.rfind(dtypes_mark, at);
      if (section == file.npos) add_piece(pieces, heading, text, std::nullopt);
      for (const DType dtype : {DType::f32, DType::f64, DType::i8, DType::u8, DType::i32, DType::i64}) {
        if (section != file.npos && line(section + 1).find(name_of(dtype)) != file.npos)
          add_piece(pieces, heading, text, dtype);
      }
    }
  }
  return pieces;
}

const Pieces& library() {
  static constexpr std::string_view files[] = {
#include "c_sources.inc"
  };
  static const Pieces pieces = pieces_of(files);
  return pieces;
}

std::string definitions(const std::vector<std::string>& names, const Pieces& pieces) {
  Definitions all{pieces, {}, {}, {}};
  for (const std::string& name : names) all.add(name);
  return all.text;
}

}  // namespace spool::detail::c
