#include "examples/support/corpus.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace example {
namespace {

namespace fs = std::filesystem;

std::string read_bytes(const fs::path& file) {
  const std::ifstream in(file, std::ios::binary);
  if (!in) throw std::runtime_error(file.string() + ": cannot be read");
  std::ostringstream bytes;
  bytes << in.rdbuf();
  return bytes.str();
}

/// Text in UTF-16 does not pass, since it would be misread.
bool is_text(std::string_view bytes) { return bytes.find('\0') == std::string_view::npos; }

/// Without the blanks at their ends, and without the blank ones.
std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const size_t first = line.find_first_not_of(" \t");
    if (first != std::string_view::npos)
      lines.push_back(line.substr(first, line.find_last_not_of(" \t") + 1 - first));
  }
  return lines;
}

std::vector<std::string> split_entries(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const std::vector<std::string_view> lines = split_lines(text);
  if (std::find(lines.begin(), lines.end(), "%") == lines.end()) return {lines.begin(), lines.end()};
  std::vector<std::string> entries(1);
  for (const std::string_view line : lines) {
    if (line == "%") {
      entries.emplace_back();
    } else {
      entries.back().append(entries.back().empty() ? "" : "\n").append(line);
    }
  }
  std::erase(entries, "");
  return entries;
}

/// Each file once, although links such as the fortunes' .u8 give it several names.
std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.'))
      names.push_back(entry.path());
  }
  std::sort(names.begin(), names.end());
  std::vector<fs::path> files;
  for (const fs::path& name : names) {
    const auto is_same = [&](const fs::path& file) { return fs::equivalent(file, name); };
    if (!fs::is_symlink(name) || std::none_of(files.begin(), files.end(), is_same)) files.push_back(name);
  }
  return files;
}

/// Typographic quotes, dashes and spaces become plain ones, so that every other byte above 127 is a letter.
std::string with_plain_punctuation(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool is_latin_sign = text.starts_with('\xC2') && !text.starts_with("µ");
    const size_t length = text.starts_with("\xE2\x80") ? 3 : is_latin_sign ? 2 : 1;
    plain += length == 1 ? text[0] : text.starts_with("\xE2\x80\x99") ? '\'' : ' ';
    text.remove_prefix(std::min(length, text.size()));
  }
  return plain;
}

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_in_word(char c) {
  return is_upper(c) || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ||
         static_cast<unsigned char>(c) > 127;
}

}  // namespace

std::vector<TextFile> read_corpus(const std::string& path) {
  const std::string way_out = path.starts_with(fortunes_folder)
                                  ? "; install Debian's package fortunes, or give the path of your own text"
                                  : "";
  if (!fs::exists(path)) throw std::runtime_error(path + ": no such file or folder" + way_out);
  const bool is_folder = fs::is_directory(path);
  std::vector<TextFile> corpus;
  for (const fs::path& file : is_folder ? files_in(path) : std::vector<fs::path>{path}) {
    if (is_folder && file.extension() == ".dat") continue;  // The indexes beside the fortunes.
    const std::string bytes = read_bytes(file);
    if (!is_text(bytes))
      throw std::runtime_error(file.string() + ": holds zero bytes; save it as UTF-8 text");
    TextFile text{file.stem().string(), split_entries(bytes)};
    if (!text.entries.empty()) corpus.push_back(std::move(text));
  }
  if (corpus.empty()) throw std::runtime_error(path + ": holds no text" + way_out);
  return corpus;
}

std::vector<std::string> split_words(std::string_view text) {
  const std::string plain = with_plain_punctuation(text) + ' ';
  std::vector<std::string> words;
  std::string word;
  for (size_t i = 0; i < plain.size(); ++i) {
    const char c = plain[i];
    if (is_in_word(c) || (c == '\'' && !word.empty() && is_in_word(plain[i + 1]))) {
      word += is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
    } else if (!word.empty()) {
      words.push_back(word);
      word.clear();
    }
  }
  return words;
}

}  // namespace example
