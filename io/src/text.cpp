#include "io/src/text.hpp"

#include <iconv.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "io/src/file.hpp"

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

Conversion to_utf8(std::string_view who, const std::string& charset, std::string_view bytes) {
  iconv_t opened = iconv_open("UTF-8", charset.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1)
    fail(who, "the character set {} is unknown", excerpt(charset));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  Conversion result;
  result.text.reserve(bytes.size());
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it.
  for (size_t left = bytes.size(); left > 0 && result.is_whole;) {
    char block[1 << 14];
    char* out = block;
    size_t room = sizeof block;
    result.is_whole = iconv(converter.get(), &in, &left, &out, &room) != SIZE_MAX || errno == E2BIG;
    result.text.append(block, out);
  }
  // glibc lets codes above U+10FFFF through, which JSON and XML cannot hold.
  const auto beyond = std::adjacent_find(
      result.text.begin(), result.text.end(),
      [](uint8_t lead, uint8_t next) { return lead > 0xF4 || (lead == 0xF4 && next >= 0x90); });
  if (beyond != result.text.end()) return {{result.text.begin(), beyond}, false};
  return result;
}

bool is_ascii(std::string_view text) {
  uint64_t seen = 0;
  for (uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    seen |= word;
  }
  for (const char byte : text) seen |= static_cast<uint8_t>(byte);
  return (seen & 0x8080808080808080) == 0;
}

void unify_line_ends(std::string& text) {
  size_t kept = std::min(text.find('\r'), text.size());
  for (size_t at = kept; at < text.size();) {  // text[at] is a '\r'.
    const size_t next = std::min(text.find('\r', at + 1), text.size());
    if (text[++at] != '\n') text[kept++] = '\n';
    std::memmove(&text[kept], &text[at], next - at);
    kept += next - at;
    at = next;
  }
  text.resize(kept);
}

}  // namespace

std::string read_text(const std::string& path, const std::string& given_charset) {
  std::string text = InputStream(path).read();
  // A spreadsheet's "Unicode text" says so with a mark that cannot occur in UTF-8.
  const bool is_utf16 =
      given_charset == "UTF-8" && (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"));
  const std::string charset = is_utf16 ? "UTF-16" : given_charset;
  if (text.starts_with("PK\3\4"))
    fail(path, "is a zip file or a workbook, not text; unzip it, or save it as CSV");
  // iconv would add a third to the time that LIBSVM takes.
  if (charset != "UTF-8" || !is_ascii(text)) {
    Conversion converted = to_utf8(path, charset, text);
    if (!converted.is_whole) refuse_bytes(path, charset, converted.text);
    text = std::move(converted.text);
  }
  if (const size_t nul = text.find('\0'); nul != std::string::npos) {
    refuse_bytes(path, charset, std::string_view(text).substr(0, nul));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  unify_line_ends(text);
  return text;
}

bool is_utf8(std::string_view text) { return is_ascii(text) || to_utf8("is_utf8", "UTF-8", text).is_whole; }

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
