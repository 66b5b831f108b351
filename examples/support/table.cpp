#include "examples/support/table.hpp"

#include <fmt/format.h>

#include <spool/spool.hpp>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <set>

namespace example {
namespace {

using spool::Error;
namespace io = spool::io;

Table from_csv(const io::CsvData& data) {
  return {data.features, data.labels, data.lines, {{"csv_encoding", data.encoding.to_json()}}};
}

bool is_named_like_an_id(std::string name) {
  if (name.ends_with("Id")) return true;
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const std::set<std::string> whole_names{"#",     "no",       "no.",   "nr",        "row",
                                          "rowid", "rownames", "index", "unnamed: 0"};
  return whole_names.contains(name) || name.substr(name.find_last_of(" _.-") + 1) == "id";
}

/// In a file that is sorted by its target, a row's number gives the answer away, and the scores would lie.
io::CsvData without_ids(io::CsvData data) {
  std::vector<int64_t> kept;
  int64_t feature = 0;
  for (const io::CsvColumn& column : std::exchange(data.encoding.columns, {})) {
    const int64_t first =
        std::exchange(feature, feature + std::max<int64_t>(std::ssize(column.categories), 1));
    if (!column.is_text() && is_named_like_an_id(column.name)) {
      const std::vector<float> values = select(data.features, 1, first).to_vector<float>();
      if (std::all_of(values.begin(), values.end(), [](float value) { return value == std::round(value); }) &&
          std::set(values.begin(), values.end()).size() > values.size() / 2) {
        fmt::print("left out \"{}\", which seems to number the rows; under another name it is kept\n",
                   column.name);
        continue;
      }
    }
    data.encoding.columns.push_back(column);
    for (int64_t i = first; i < feature; ++i) kept.push_back(i);
  }
  if (std::ssize(kept) < feature) data.features = gather(data.features, spool::tensor(kept), 1);
  return data;
}

Table from_libsvm(const io::LibsvmData& data) {
  return {data.features, data.labels, {}, {{"libsvm_base", std::to_string(data.base)}}};
}

std::optional<char> character_of(const char* flag, const std::string& text) {
  if (text.empty()) return {};
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() != 1) throw Error(fmt::format("{} takes one character, got \"{}\"", flag, text));
  return text[0];
}

/// Nothing if the file is not LIBSVM, or is a pipe and so cannot be read again.
std::optional<Table> try_libsvm(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) return {};
  try {
    const io::LibsvmData data = io::load_libsvm(path);
    return data.features.nnz() > 0 ? std::optional(from_libsvm(data)) : std::nullopt;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<std::string> text_classes(const io::Metadata& reading) {
  if (!reading.contains("csv_encoding")) return {};
  return io::CsvEncoding::from_json(reading.at("csv_encoding")).target.value_or(io::CsvColumn()).categories;
}

std::vector<int64_t> one_hot_features(const io::Metadata& reading) {
  std::vector<int64_t> features;
  if (!reading.contains("csv_encoding")) return features;
  int64_t next = 0;
  const io::CsvEncoding encoding = io::CsvEncoding::from_json(reading.at("csv_encoding"));
  for (const io::CsvColumn& column : encoding.columns) {
    if (!column.is_text()) ++next;
    for (size_t i = 0; i < column.categories.size(); ++i) features.push_back(next++);
  }
  return features;
}

TableReader::TableReader(Flags& flags) {
  flags.add("--target", csv_.target, "The CSV column to predict: its name, or its number (-1 is the last)");
  flags.add("--ignore", csv_.ignore, "Columns to leave out");
  flags.add("--text", csv_.text, "Columns that hold categories, though they look like numbers");
  flags.add("--missing", missing_, "What stands for a missing value, besides NA and the like");
  flags.add("--delimiter", delimiter_, "A character, or tab, if it is not found out");
  flags.add("--decimal", decimal_, "The decimal mark, if it is not found out");
  flags.add("--header", header_, "yes or no, if it is not found out");
  flags.add("--skip-lines", skip_lines_, "The lines above the table; -1 finds out", -1);
  flags.add("--charset", csv_.charset, "Such as windows-1252 or UTF-16");
}

io::CsvOptions TableReader::csv_options() const {
  io::CsvOptions options = csv_;
  options.missing.insert(options.missing.end(), missing_.begin(), missing_.end());
  options.delimiter = character_of("--delimiter", delimiter_);
  options.decimal = character_of("--decimal", decimal_);
  if (!header_.empty() && header_ != "yes" && header_ != "no")
    throw Error("--header takes yes or no, got " + header_);
  if (!header_.empty()) options.header = header_ == "yes";
  if (skip_lines_ >= 0) options.skip_lines = skip_lines_;
  return options;
}

Table TableReader::read(const std::string& path) const {
  const io::CsvOptions options = csv_options();
  try {
    return options.target.empty() ? from_libsvm(io::load_libsvm(path))
                                  : from_csv(without_ids(io::load_csv(path, options)));
  } catch (const Error& error) {
    if (options.target.empty()) {
      throw Error(fmt::format("{}\nWithout --target COLUMN, the file is read as LIBSVM and not as CSV.",
                              error.what()));
    }
    const std::optional<Table> table = try_libsvm(path);
    if (!table) throw;
    fmt::print("{} is a LIBSVM file, so the target is the first number of each row\n", path);
    return *table;
  }
}

Table TableReader::read_like(const std::string& path, const io::Metadata& reading, int64_t features) const {
  if (reading.contains("csv_encoding")) {
    io::CsvOptions options = csv_options();
    options.encoding = io::CsvEncoding::from_json(reading.at("csv_encoding"));
    return from_csv(io::load_csv(path, options));
  }
  const int base = reading.at("libsvm_base") == "0" ? 0 : 1;
  const io::LibsvmData data = io::load_libsvm(path, {.base = base, .width = features, .drop_extra = true});
  if (data.dropped > 0)
    fmt::print("left out {} entries beyond the model's {} features\n", data.dropped, features);
  return from_libsvm(data);
}

}  // namespace example
