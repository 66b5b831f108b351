#include "io/src/csv/csv_survey.hpp"

#include <algorithm>
#include <utility>

#include "io/internal/file.hpp"
#include "io/src/csv/csv_date.hpp"
#include "io/src/csv/csv_number.hpp"
#include "io/src/text.hpp"

namespace spool::detail {
namespace {

bool has_any(std::string_view cell, char first, char last) {
  return std::any_of(cell.begin(), cell.end(), [=](char byte) { return byte >= first && byte <= last; });
}

void see_step(ColumnSurvey& column, const CellNumber& number) {
  // In a column of whole numbers, 1,234 is over a thousand.
  const double value = std::fmax(number.with_point, number.with_comma);
  const double step = value - std::exchange(column.previous, value);
  column.is_whole = value == std::floor(value);
  column.steps_up += step == 1 ? 1 : 0;
  column.steps_down += step == -1 ? 1 : 0;
}

/// Gives the cell's value if that is the same under every decimal mark that it allows, and else NaN.
double add_cell(ColumnSurvey& column, std::string_view cell, int64_t line) {
  const CellNumber number = read_number(cell);
  if (!number.is_number()) {
    ++column.texts;
    column.text.see(cell, line);
    if (has_any(cell, '0', '9')) {
      column.dates += std::isnan(read_date(cell)) ? 0 : 1;
      column.codes += has_any(cell, 'A', 'Z') || has_any(cell, 'a', 'z') ? 1 : 0;
    }
    return NAN;
  }
  if (column.numbers++ == 0) column.unit = number.unit;
  column.number.see(cell, line);
  if (column.is_whole) see_step(column, number);
  if (number.unit != column.unit) column.other_unit.see(cell, line);
  if (std::isnan(number.with_comma)) {
    column.needs_point.see(cell, line);
  } else if (std::isnan(number.with_point)) {
    column.needs_comma.see(cell, line);
    return number.with_comma;
  } else if (number.with_point != number.with_comma) {
    (cell.find(',') == std::string_view::npos ? column.either_point : column.either_comma).see(cell, line);
    return NAN;
  }
  return number.with_point;
}

struct Evidence : Witness {
  size_t column = 0;
};

}  // namespace

std::vector<ColumnSurvey> survey(const CsvTable& table, std::span<const CsvRow> rows,
                                 const std::vector<bool>& wanted, std::vector<float>& values) {
  std::vector<ColumnSurvey> columns(table.width());
  const std::vector<char> is_wanted(wanted.begin(), wanted.end());
  values.clear();
  values.reserve(rows.size() * columns.size());
  for (const CsvRow& row : rows) {
    CellCursor walk = table.cursor(row);
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string_view cell = walk.next();
      const bool is_read = is_wanted[i] != 0 && !table.is_missing(cell);
      values.push_back(is_read ? static_cast<float>(add_cell(columns[i], cell, row.line)) : NAN);
    }
  }
  return columns;
}

void require_numbers(const CsvTable& table, const ColumnSurvey& column, size_t position) {
  if (column.text) {
    table.refuse(
        column.text.line, position,
        fmt::format("{} is not a number, but {}; correct it, {}", excerpt(column.text.cell),
                    table.options.encoding ? "the encoding has numbers in this column"
                                           : "the column has " + counted(column.numbers, "number"),
                    table.options.encoding
                        ? "or list it in the missing option"
                        : "list it in the missing option, or name the column in the text or ignore option"));
  }
  if (column.other_unit) {
    table.refuse(
        column.other_unit.line, position,
        fmt::format("{} has another unit than {} on line {}; write them alike",
                    excerpt(column.other_unit.cell), excerpt(column.number.cell), column.number.line));
  }
}

std::optional<char> choose_decimal(CsvTable& table, const std::vector<ColumnSurvey>& surveys,
                                   const std::vector<size_t>& columns) {
  for (const size_t column : columns) require_numbers(table, surveys[column], column);
  const auto earliest = [&](Witness ColumnSurvey::*trait) {
    Evidence first;
    for (const size_t column : columns) {
      const Witness& witness = surveys[column].*trait;
      if (witness && (!first || witness.line < first.line)) first = {witness, column};
    }
    return first;
  };
  const Evidence point = earliest(&ColumnSurvey::needs_point);
  const Evidence comma = earliest(&ColumnSurvey::needs_comma);
  if (const std::optional<char> given = table.options.decimal) {
    if (const Evidence& bad = *given == ',' ? point : comma) {
      table.refuse(bad.line, bad.column,
                   fmt::format("{} is not a number with the decimal mark '{}'", excerpt(bad.cell), *given));
    }
    return *given;
  }
  if (point && comma) {
    const auto& [early, late] = point.line <= comma.line ? std::pair(point, comma) : std::pair(comma, point);
    table.refuse(
        late.line, late.column,
        fmt::format("{} has another decimal mark than {} on line {}, column {}; write them alike, or "
                    "name the column in the text option",
                    excerpt(late.cell), excerpt(early.cell), early.line, early.column + 1));
  }
  if (point || comma) return point ? '.' : ',';

  // Only numbers such as 1.234 and 1,234 are left. The mark that goes with the delimiter is believed.
  const Evidence with_point = earliest(&ColumnSurvey::either_point);
  const Evidence with_comma = earliest(&ColumnSurvey::either_comma);
  if (!with_point && !with_comma) return {};
  const char usual = table.delimiter == ';' ? ',' : '.';
  const Evidence& example = with_comma ? with_comma : with_point;
  const Evidence* doubt = usual == ',' ? &with_point : &with_comma;
  if (const std::optional<io::CsvEncoding>& encoding = table.options.encoding;
      encoding && encoding->decimal) {
    // A spreadsheet in another language changes the delimiter and the mark together.
    const bool is_translated = table.width() > 1 && table.delimiter != encoding->delimiter &&
                               (table.delimiter == ';' || table.delimiter == ',') &&
                               usual != encoding->decimal;
    if (!is_translated) {
      if (with_comma || encoding->decimal == ',') {
        table.notes.push_back(fmt::format("read {} with the encoding's decimal mark '{}'",
                                          excerpt(example.cell), *encoding->decimal));
      }
      return encoding->decimal;
    }
    doubt = &example;
  }
  if (*doubt) {
    table.refuse(
        doubt->line, doubt->column,
        fmt::format("{} may be a fraction or a number of thousands; set the decimal option to '.' or ','",
                    excerpt(doubt->cell)));
  }
  if (with_comma)
    table.notes.push_back(fmt::format("took the comma in {} as the decimal mark", excerpt(with_comma.cell)));
  return usual;
}

}  // namespace spool::detail
