// Columns of numbers that are no quantities.
#pragma once
#include <span>

#include "io/src/csv/csv_survey.hpp"

namespace spool::detail {

/// In a file that is sorted by its target, a row's number gives the answer away. `values` are survey()'s.
bool numbers_the_rows(const CsvTable& table, size_t position, const ColumnSurvey& column,
                      std::span<const float> values);

/// Whole numbers among too many mixtures of letters and digits for those to be slips.
bool holds_codes(const ColumnSurvey& column);

}  // namespace spool::detail
