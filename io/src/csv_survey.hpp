// What each column of a table holds, and the decimal mark that follows from that.
#pragma once
#include "io/src/csv_table.hpp"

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

/// The one mark under which all of `columns` hold numbers, and only numbers.
char choose_decimal(CsvTable& table, const std::vector<ColumnSurvey>& surveys,
                    const std::vector<size_t>& columns);

}  // namespace spool::detail
