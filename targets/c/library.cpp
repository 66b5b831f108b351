#include "targets/c/library.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/internal/fail.hpp"
#include "targets/c/text.hpp"

namespace spool::detail::c {
namespace {

struct SourceFile {
  std::string_view name;
  std::string_view text;
};
constexpr SourceFile source_files[] = {
#include "c_sources.inc"
};

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    lines.push_back(text.substr(0, end));
  }
  return lines;
}

/// The code with `replacement(word)` for each word. A macro's argument comes with it: "TYPED(relu)".
template <class Replacement>
std::string with_words(std::string_view code, const Replacement& replacement) {
  std::string result;
  size_t done = 0;
  for_each_word(code, [&](std::string_view word) {
    const auto start = static_cast<size_t>(word.data() - code.data());
    if (start < done) return;
    if (word == "TYPED" || word == "MATH") word = code.substr(start, code.find(')', start) + 1 - start);
    result.append(code.substr(done, start - done)).append(replacement(word));
    done = start + word.size();
  });
  return result.append(code.substr(done));
}

std::string instantiated(std::string_view code, DType dtype) {
  return with_words(code, [&](std::string_view word) -> std::string {
    if (word.starts_with("TYPED(")) return typed(word.substr(6, word.size() - 7), dtype);
    if (word.starts_with("MATH("))
      return std::string(word.substr(5, word.size() - 6)) + (dtype == DType::f32 ? "f" : "");
    return std::string(word == "scalar" ? type_of(dtype) : word);
  });
}

/// Breaks the statements anew, since the substitutions have changed their lengths.
std::string reflowed(std::string_view code) {
  std::string result;
  std::string statement;
  for (const std::string_view line : lines_of(code)) {
    statement +=
        statement.empty() ? std::string(line) : " " + std::string(line.substr(line.find_first_not_of(' ')));
    if (!line.empty() && line.find("//") == std::string_view::npos && !line.ends_with(';') &&
        !line.ends_with('{') && !line.ends_with('}'))
      continue;
    result += wrapped(
        replaced(replaced(std::move(statement), " * step,", "* step,"), " * settings,", "* settings,"));
    statement.clear();
  }
  return result;
}

/// The last word of a typedef, or a function's last word before its parameters.
std::string defined_name(std::string_view code) {
  while (code.starts_with("//")) code.remove_prefix(code.find('\n') + 1);
  std::string name;
  for_each_word(code.starts_with("typedef") ? code : code.substr(0, code.find('(')),
                [&](std::string_view word) { name = word; });
  return name;
}

class Library {
 public:
  Library() {
    for (const SourceFile& file : source_files) {
      if (file.name != "model.h" && file.name != "formulas.h") read(file.text);
    }
  }

  std::map<std::string, std::string, std::less<>> definitions;
  std::set<std::string, std::less<>> words;

 private:
  void read(std::string_view text) {
    std::vector<DType> dtypes;
    std::string paragraph;
    bool has_code = false;
    int64_t depth = 0;
    const auto finish = [&] {
      if (has_code && dtypes.empty()) add(paragraph);
      for (size_t i = 0; has_code && i < dtypes.size(); ++i) add(instantiated(paragraph, dtypes[i]));
      paragraph.clear();
      has_code = false;
    };
    for (const std::string_view line : lines_of(text)) {
      if (line.starts_with("// Dtypes:")) {
        dtypes.clear();
        for (const DType dtype : {DType::f32, DType::f64, DType::i8, DType::u8, DType::i32, DType::i64}) {
          if (line.find(name_of(dtype)) != std::string_view::npos) dtypes.push_back(dtype);
        }
      } else if (line.empty() && depth == 0) {
        finish();
      } else if (!line.starts_with('#')) {
        paragraph.append(line).append("\n");
        has_code |= !line.starts_with("//");
        depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
      }
    }
    finish();
  }

  void add(const std::string& paragraph) {
    const std::string code = replaced(paragraph, "SPOOL_FORMULA", "static inline");
    for_each_word(code, [&](std::string_view word) { words.emplace(word); });
    if (!definitions.emplace(defined_name(code), code).second)
      fail(who, "the C kernels define {} twice", defined_name(code));
  }
};

const Library& library() {
  static const Library parsed;
  return parsed;
}

void collect(std::string_view code, std::set<std::string_view>& seen, std::string& text) {
  for_each_word(code, [&](std::string_view word) {
    const auto found = library().definitions.find(word);
    if (found == library().definitions.end() || !seen.insert(found->first).second) return;
    collect(found->second, seen, text);
    text.append(found->second).append("\n");
  });
}

std::string for_model(std::string text, std::string_view name) {
  // By way of a mark, since the name may itself hold one of the prefixes.
  text = replaced(replaced(std::move(text), "MODEL_", "@"), "model_", "$");
  return replaced(replaced(std::move(text), "@", in_capitals(name) + "_"), "$", std::string(name) + "_");
}

}  // namespace

std::string definitions_for(std::string_view code, std::string_view model_name) {
  std::set<std::string_view> seen;
  std::string text;
  collect(code, seen, text);
  return reflowed(for_model(std::move(text), model_name));
}

std::string common_declarations(std::string_view model_name) {
  const std::string_view text = std::ranges::find(source_files, "model.h", &SourceFile::name)->text;
  const size_t start = text.find("\n\n", text.rfind("#include")) + 2;
  return for_model(std::string(text.substr(start, text.rfind("#endif") - start)), model_name);
}

bool is_taken(std::string_view word) { return library().words.contains(word); }

std::string in_capitals(std::string_view name) {
  std::string capitals(name);
  for (char& letter : capitals) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return capitals;
}

}  // namespace spool::detail::c
