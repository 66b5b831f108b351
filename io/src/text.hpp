// What the readers of text files share.
#pragma once
#include <string>
#include <string_view>

namespace spool::detail {

/// The whole file, gzipped or not, as UTF-8 without a byte-order mark or a NUL, and with "\n" at every line
/// end.
std::string read_text(const std::string& path, const std::string& given_charset);

bool is_utf8(std::string_view text);

/// The same for names that differ only in letter case, in how an accent is stored, or in their runs of spaces
/// and underscores.
std::string folded(std::string_view name);

/// Without spaces at either end, no-break ones included.
std::string_view trimmed(std::string_view text);

/// "1 row", "2 rows"
std::string counted(int64_t count, std::string_view noun);

}  // namespace spool::detail
