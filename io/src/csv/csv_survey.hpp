// What each column of a table holds, and the decimal mark that follows from that.
#pragma once
#include "io/src/csv/csv_table.hpp"

namespace spool::detail {

/// The first cell of a column that has some trait.
struct Witness {
  explicit operator bool() const { return line != 0; }
  void see(std::string_view text, int64_t at_line) {
    if (line == 0) *this = {text, at_line};
  }
  std::string_view cell;
  int64_t line = 0;
};

struct ColumnSurvey {
  int64_t numbers = 0;
  int64_t texts = 0;
  int64_t dates = 0;     ///< Among the texts.
  int64_t codes = 0;     ///< Texts with letters and digits, such as XK/700.
  int64_t steps_up = 0;  ///< Numbers that are one more than the one before.
  int64_t steps_down = 0;
  double previous = 0;
  bool is_whole = true;
  Witness number;
  Witness text;
  Witness needs_point;   ///< A number only if the decimal mark is a point.
  Witness needs_comma;   ///< And likewise.
  Witness either_point;  ///< Such as 1.234, which has another value under each mark.
  Witness either_comma;  ///< Such as 1,234.
  Witness other_unit;    ///< Its unit is not that of the first number.
  std::string_view unit;
};

/// One for each column of the table; those that are not `wanted` stay empty. So that no number is
/// parsed twice, `values` gets one for each cell: NaN unless it is a number beyond doubt.
std::vector<ColumnSurvey> survey(const CsvTable& table, std::span<const CsvRow> rows,
                                 const std::vector<bool>& wanted, std::vector<float>& values);

/// Refuses a column with text, or with several units.
void require_numbers(const CsvTable& table, const ColumnSurvey& column, size_t position);

/// The one mark under which all of `columns` hold numbers, and only numbers. Unset if none has a mark.
std::optional<char> choose_decimal(CsvTable& table, const std::vector<ColumnSurvey>& surveys,
                                   const std::vector<size_t>& columns);

}  // namespace spool::detail
