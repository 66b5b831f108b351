#include "io/src/text.hpp"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "io/internal/file.hpp"

namespace spool::detail {
namespace {

[[noreturn]] void refuse_bytes(const std::string& path, const std::string& charset, std::string_view before) {
  fail(path,
       "line {}, byte {}: this is not {} text; save the file as UTF-8, or name its character set with the "
       "charset option (such as windows-1252 or UTF-16)",
       std::count(before.begin(), before.end(), '\n') + 1, before.size() - before.rfind('\n'), charset);
}

struct Conversion {
  std::string text;  ///< Up to the first byte that is wrong, if one is.
  bool is_whole = true;
};

Conversion convert(std::string_view who, std::string_view bytes, const std::string& from, const char* to) {
  iconv_t opened = iconv_open(to, from.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1) fail(who, "the character set {} is unknown", excerpt(from));
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter(opened, iconv_close);
  Conversion result;
  result.text.reserve(bytes.size());
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it.
  size_t left = bytes.size();
  for (bool is_last = false; result.is_whole && !is_last;) {
    char block[1 << 16];
    char* out = block;
    size_t room = sizeof block;
    // A call without input gives the letter that was held back in case an accent follows.
    is_last = left == 0;
    // A full block is told by its room, since on Windows iconv may set the errno of another C library.
    result.is_whole =
        iconv(converter.get(), is_last ? nullptr : &in, &left, &out, &room) != SIZE_MAX || room < 16;
    result.text.append(block, out);
  }
  return result;
}

void unify_line_ends(std::string& text) {
  size_t kept = std::min(text.find('\r'), text.size());
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

}  // namespace

std::string read_text(const std::string& path, const std::string& given_charset) {
  const std::string bytes = InputStream(path).read();
  if (bytes.starts_with("PK\3\4"))
    fail(path, "is a zip file or a workbook, not text; unzip it, or save it as CSV");
  if (const std::string hint = packing_hint(bytes); !hint.empty()) fail(path, "is not text{}", hint);
  // A spreadsheet's "Unicode text" says so with a mark that cannot occur in UTF-8.
  const bool is_utf16 =
      given_charset == "UTF-8" && (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"));
  const std::string charset = is_utf16 ? "UTF-16" : given_charset;
  Conversion converted = convert(path, bytes, charset, "UTF-8");
  std::string text = std::move(converted.text);
  if (const size_t nul = text.find('\0'); nul != std::string::npos || !converted.is_whole)
    refuse_bytes(path, charset, std::string_view(text).substr(0, nul));
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  unify_line_ends(text);
  return text;
}

bool is_utf8(std::string_view text) { return convert("is_utf8", text, "UTF-8", "UTF-16").is_whole; }

std::string folded(std::string_view name) {
  name = trimmed(name);
  constexpr auto folding = static_cast<utf8proc_option_t>(
      UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE | UTF8PROC_STRIPCC);
  uint8_t* mapped = nullptr;
  const auto size =
      utf8proc_map(reinterpret_cast<const uint8_t*>(name.data()), std::ssize(name), &mapped, folding);
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  std::string result = size < 0 ? std::string(name) : std::string(mapped, mapped + size);
  std::replace(result.begin(), result.end(), '_', ' ');
  result.erase(std::unique(result.begin(), result.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
               result.end());
  return result;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces[] = {" ", "\t", "\n", "\xC2\xA0"};
  for (size_t before = 0; text.size() != before;) {
    before = text.size();
    for (const std::string_view space : spaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace spool::detail
