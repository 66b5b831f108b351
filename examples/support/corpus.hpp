// Text for the examples: Debian's fortunes, or the user's own files.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace example {

inline constexpr const char* fortunes_folder = "/usr/share/games/fortunes";

struct TextFile {
  std::string name;  ///< Without folder and extension, such as "law".
  std::vector<std::string> entries;
};

/// One file, or the text files of a folder in the order of their names, in ASCII or UTF-8. Entries end at
/// lines that hold only "%"; in a file without such a line, each line is an entry. Throws if there is no
/// text.
std::vector<TextFile> read_corpus(const std::string& path = fortunes_folder);

/// Runs of letters and digits, with the apostrophes inside them. ASCII letters become lower case.
std::vector<std::string> split_words(std::string_view text);

}  // namespace example
