#include "io/src/csv/csv_screen.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "io/src/text.hpp"

namespace spool::detail {
namespace {

bool is_named_like_an_id(const std::string& name) {
  const std::string words = folded(name);
  const std::set<std::string> whole_names{"#",     "no",       "no.",   "nr",        "row",
                                          "rowid", "rownames", "index", "unnamed: 0"};
  return name.ends_with("Id") || whole_names.contains(words) ||
         words.substr(words.find_last_of(" .-") + 1) == "id";
}

}  // namespace

bool numbers_the_rows(const CsvTable& table, size_t position, const ColumnSurvey& column,
                      std::span<const float> values) {
  const bool counts = std::max(column.steps_up, column.steps_down) > column.numbers / 2;
  if (!column.is_whole || column.numbers < 10 || !(counts || is_named_like_an_id(table.names[position])))
    return false;
  // Hours and months count too, but come round again. Long numbers may differ where their f32s do not.
  std::vector<float> seen;
  for (size_t i = position; i < values.size(); i += table.width()) {
    if (!std::isnan(values[i])) seen.push_back(values[i]);
  }
  std::sort(seen.begin(), seen.end());
  const auto same = [](float a, float b) { return a == b && a < 0x1p24F; };
  return std::unique(seen.begin(), seen.end(), same) - seen.begin() > column.numbers / 2;
}

bool holds_codes(const ColumnSurvey& column) {
  return column.is_whole && column.codes > column.texts / 2 &&
         column.codes >= std::max<int64_t>(3, column.numbers / 100);
}

}  // namespace spool::detail
