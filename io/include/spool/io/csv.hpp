// Tables as people save them, turned into features and labels. docs/reference/files.md has the rules.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>
#include <string>

namespace spool::io {

/// How one column of a file becomes numbers.
struct CsvColumn {
  std::string name;                     ///< In a file without a header, "column 1" and so on.
  int64_t position = 0;                 ///< From 0, for matching a file without a header.
  std::vector<std::string> categories;  ///< Of a text column; empty for a column of numbers.
  double mean = 0;                      ///< Of numbers or days: what a missing cell becomes.
  std::optional<std::string> unit;      ///< Of numbers: "%", a currency sign or "". Unset if unknown.
  bool is_date = false;                 ///< Whether it is read as dates.

  /// Whether it is read as categories.
  bool is_text() const { return !categories.empty(); }
  /// One for numbers, one for each category, or ten for dates: the day, seven weekdays and two for the
  /// season.
  int64_t feature_count() const;
  /// Compares all fields.
  bool operator==(const CsvColumn&) const = default;
};

/// All that it takes to give another file the same features. Save it with the model.
struct CsvEncoding {
  std::vector<CsvColumn> columns;    ///< A text column gives one feature per category.
  std::optional<CsvColumn> target;   ///< Its categories are the classes.
  int64_t file_columns = 0;          ///< With those that were left out.
  std::vector<std::string> missing;  ///< What stood for a missing value.
  std::optional<char> decimal;       ///< Unset if the file did not show it.
  std::optional<char> delimiter;     ///< That of the file which it was made from, if known.

  /// One per feature: "year", "island=Dream" or "day:Monday".
  std::vector<std::string> feature_names() const;
  /// To save with the model.
  std::string to_json() const;
  /// Reads what to_json() gave, in this release or an earlier one.
  static CsvEncoding from_json(const std::string& json);
  /// Compares all fields.
  bool operator==(const CsvEncoding&) const = default;
};

/// A column is named in any letter case, or by its number: "1" is the first and "-1" the last.
/// What is left unset is worked out from the file.
struct CsvOptions {
  std::string target;                   ///< The column of the labels, if any.
  std::vector<std::string> ignore;      ///< Columns to leave out.
  std::vector<std::string> text;        ///< Columns that hold categories, whatever they look like.
  std::optional<CsvEncoding> encoding;  ///< That of the training file. It replaces all choices of columns.
  std::optional<char> delimiter;        ///< Found from the first rows, unless given.
  std::optional<char> decimal;          ///< '.' or ','.
  std::optional<bool> header;           ///< Whether the first row names the columns; guessed, unless given.
  std::optional<int64_t> skip_lines;    ///< The lines above the table.
  /// What stands for a missing value, besides an empty cell. An encoding's words replace these defaults.
  std::vector<std::string> missing = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"};
  std::string charset = "UTF-8";   ///< Any name that iconv knows, such as "windows-1252" or "UTF-16".
  bool quiet = false;              ///< Do not print the notes to standard error.
  std::vector<std::string> dates;  ///< Columns of dates such as 2024-01-31, with or without a time.
  bool drop_totals = true;         ///< Drop a last row that sums those above.
  /// Read every column of dates as such, and leave out the columns of row numbers and of codes.
  bool screen = false;
  std::vector<std::string> keep;  ///< Columns that `screen` leaves as they are.
};

/// What load_csv() gives.
struct CsvData {
  Tensor features;  ///< f32 [rows, features].
  /// i64 classes for a text target, f32 for numbers; undefined without a target. Under a given encoding no
  /// row is dropped, and a missing label is -100 (which cross_entropy ignores) or NaN.
  Tensor labels;
  CsvEncoding encoding;            ///< Gives another file the same features.
  std::vector<int64_t> lines;      ///< Where each row starts in the file, from 1.
  int64_t missing_cells = 0;       ///< Among the features.
  std::vector<std::string> notes;  ///< All that was assumed, filled in or left out.
};

/// CSV or TSV, gzipped or not.
CsvData load_csv(const std::string& path, const CsvOptions& options = {});

/// Cells are quoted as needed. One that a spreadsheet would run as a formula gets an apostrophe in front.
void save_csv(const std::string& path, const std::vector<std::vector<std::string>>& rows);

}  // namespace spool::io
