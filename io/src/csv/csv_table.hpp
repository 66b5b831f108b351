// Where the table is in a file: its delimiter, its header and its rows.
#pragma once
#include <spool/io/csv.hpp>

#include <bitset>
#include <span>

#include "io/src/csv/csv_rows.hpp"

namespace spool::detail {

class CsvTable {
 public:
  /// Reads the file, and refuses one whose rows are not all as wide as the table.
  CsvTable(const std::string& path, const io::CsvOptions& options);

  /// Without titles and header.
  std::span<const CsvRow> rows() const { return std::span(split_.rows).subspan(first_row_); }
  CellCursor cursor(const CsvRow& row) const { return split_.cursor(row); }
  size_t width() const { return names.size(); }

  bool is_missing(std::string_view cell) const {
    return cell.empty() || (missing_initials_[static_cast<uint8_t>(cell[0])] && is_missing_word(cell)) ||
           (!missing_numbers_.empty() && is_missing_number(cell));
  }
  /// From now on a missing word that is a number stands for all its spellings, which takes the decimal mark.
  /// False if there is no such word.
  bool match_missing_by_value(char decimal);
  /// By its exact name, or else in any letter case and spacing if only one fits.
  std::optional<size_t> find(std::string_view name) const;
  /// The same, or by its number. Refuses, with the names that there are, a column that is not there.
  size_t require(std::string_view name) const;

  [[noreturn]] void refuse(int64_t line, size_t column, std::string_view rule) const;

  const std::string& path;
  const io::CsvOptions& options;
  char delimiter = ',';
  bool has_header = false;
  bool first_is_unnamed = false;  ///< As the row names are that pandas and R write.
  std::vector<std::string> names;
  std::vector<std::string> missing_words;
  std::vector<std::string> notes;

 private:
  bool is_missing_word(std::string_view cell) const;
  bool is_missing_number(std::string_view cell) const;
  std::span<const CsvRow> sample() const;
  void consider_one_column(std::string_view text);
  void skip_titles();
  bool names_a_known_column(const std::vector<std::string_view>& cells) const;
  bool starts_with_header() const;
  void name_columns();
  void skip_repeated_headers();
  void check_widths() const;

  CsvRows split_;
  size_t first_row_ = 0;
  std::bitset<256> missing_initials_;
  std::vector<double> missing_numbers_;
  char decimal_ = '.';
  std::vector<std::pair<std::string, size_t>> by_folded_name_;  ///< Sorted.
};

/// The first few, in quotes and with commas between.
std::string list_of(const std::vector<std::string>& names, size_t most = 30);

}  // namespace spool::detail
