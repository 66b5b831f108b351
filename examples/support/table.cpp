#include "examples/support/table.hpp"

#include <fmt/format.h>

#include <spool/spool.hpp>

#include <algorithm>
#include <filesystem>

namespace example {
namespace {

using spool::Error;
namespace io = spool::io;

Table from_csv(const io::CsvData& data) {
  return {data.features, data.labels, data.lines, {{"csv_encoding", data.encoding.to_json()}}};
}

/// A run with an encoding of version 1 did not screen its columns, and goes on with those that it had.
Table read_as_version_1(const std::string& path, io::CsvOptions options, const std::string& json) {
  const io::CsvEncoding earlier = io::CsvEncoding::from_json(json);
  options.screen = false;
  for (int64_t position = 0; position < earlier.file_columns; ++position) {
    const auto is_here = [&](const io::CsvColumn& column) { return column.position == position; };
    if (std::none_of(earlier.columns.begin(), earlier.columns.end(), is_here) &&
        !(earlier.target && is_here(*earlier.target))) {
      options.ignore.push_back(std::to_string(position + 1));
    }
  }
  const io::CsvData data = io::load_csv(path, options);
  Table table = from_csv(data);
  if (data.encoding.feature_names() == earlier.feature_names()) table.reading["csv_encoding"] = json;
  return table;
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

std::vector<int64_t> unscaled_features(const io::Metadata& reading) {
  std::vector<int64_t> features;
  if (!reading.contains("csv_encoding")) return features;
  int64_t next = 0;
  const io::CsvEncoding encoding = io::CsvEncoding::from_json(reading.at("csv_encoding"));
  for (const io::CsvColumn& column : encoding.columns) {
    for (int64_t i = column.is_text() ? 0 : 1; i < column.feature_count(); ++i) features.push_back(next + i);
    next += column.feature_count();
  }
  return features;
}

TableReader::TableReader(Flags& flags) {
  flags.add("--target", csv_.target, "The CSV column to predict: its name, or its number (-1 is the last)");
  flags.add("--ignore", csv_.ignore, "Columns to leave out");
  flags.add("--text", csv_.text, "Columns that hold categories, though they look like numbers");
  flags.add("--dates", csv_.dates, "Columns that must hold dates such as 2024-01-31");
  flags.add("--keep", csv_.keep, "Columns to take as they are, though they look like row numbers or dates");
  flags.add("--keep-totals", keep_totals_, "Do not drop a last row that sums those above");
  flags.add("--missing", missing_, "What stands for a missing value, besides NA and the like");
  flags.add("--delimiter", delimiter_, "A character, or tab, if it is not found out");
  flags.add("--decimal", decimal_, "The decimal mark, if it is not found out");
  flags.add("--header", header_, "yes or no, if it is not found out");
  flags.add("--skip-lines", skip_lines_, "The lines above the table; -1 finds out", -1);
  flags.add("--charset", csv_.charset, "Such as windows-1252 or UTF-16");
}

io::CsvOptions TableReader::csv_options() const {
  io::CsvOptions options = csv_;
  options.screen = true;
  options.drop_totals = !keep_totals_;
  options.missing.insert(options.missing.end(), missing_.begin(), missing_.end());
  options.delimiter = character_of("--delimiter", delimiter_);
  options.decimal = character_of("--decimal", decimal_);
  if (!header_.empty() && header_ != "yes" && header_ != "no")
    throw Error("--header takes yes or no, got " + header_);
  if (!header_.empty()) options.header = header_ == "yes";
  if (skip_lines_ >= 0) options.skip_lines = skip_lines_;
  return options;
}

Table TableReader::read(const std::string& path, const io::Metadata& resumed) const {
  const io::CsvOptions options = csv_options();
  try {
    if (options.target.empty()) return from_libsvm(io::load_libsvm(path));
    const auto json = resumed.find("csv_encoding");
    if (json != resumed.end() && json->second.ends_with("\"version\":1}"))
      return read_as_version_1(path, options, json->second);
    return from_csv(io::load_csv(path, options));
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
