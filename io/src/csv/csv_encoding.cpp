#include "io/src/csv/csv_encoding.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "io/internal/file.hpp"
#include "io/src/csv/csv_date.hpp"
#include "io/src/csv/csv_number.hpp"
#include "io/src/csv/csv_screen.hpp"
#include "io/src/text.hpp"

namespace spool::detail {
namespace {

constexpr size_t most_categories = 1000;
/// Up to this many categories are kept even if few of them come twice.
constexpr size_t few_categories = 32;

enum class Role { unknown, numbers, text, chosen_text, dates, left_out };

void drop_rows_without(std::optional<size_t> target, CsvTable& table, std::vector<CsvRow>& rows) {
  if (!target) return;
  int64_t first_line = 0;
  const size_t dropped = std::erase_if(rows, [&](const CsvRow& row) {
    CellCursor walk = table.cursor(row);
    for (size_t i = 0; i < *target; ++i) walk.next();
    const bool missing = table.is_missing(walk.next());
    if (missing && first_line == 0) first_line = row.line;
    return missing;
  });
  if (rows.empty()) fail(table.path, "the target {} is missing in every row", excerpt(table.names[*target]));
  if (dropped > 0) {
    table.notes.push_back(fmt::format("dropped {} without a target, the first on line {}",
                                      counted(static_cast<int64_t>(dropped), "row"), first_line));
  }
}

/// The sorted values of each text column. Of one that the user did not choose, just enough to be too many.
std::vector<std::vector<std::string>> find_categories(const CsvTable& table, std::span<const CsvRow> rows,
                                                      const std::vector<Role>& roles) {
  std::vector<std::vector<std::string>> categories(roles.size());
  const auto is_text = [](Role role) { return role == Role::text || role == Role::chosen_text; };
  std::vector<std::unordered_set<std::string_view>> seen(
      static_cast<size_t>(roles.rend() - std::find_if(roles.rbegin(), roles.rend(), is_text)));
  for (const CsvRow& row : rows) {
    CellCursor walk = table.cursor(row);
    for (size_t i = 0; i < seen.size(); ++i) {
      const std::string_view cell = walk.next();
      const bool open =
          roles[i] == Role::chosen_text || (roles[i] == Role::text && seen[i].size() <= most_categories);
      if (open && !table.is_missing(cell) && seen[i].insert(cell).second) categories[i].emplace_back(cell);
    }
  }
  for (std::vector<std::string>& values : categories) std::sort(values.begin(), values.end());
  return categories;
}

void note_lookalikes(CsvTable& table, const io::CsvColumn& column) {
  std::map<std::string, const std::string*> by_folded;
  int pairs = 0;
  for (const std::string& category : column.categories) {
    std::string key = folded(category);
    if (key.ends_with('.')) key.pop_back();
    const auto [entry, is_new] = by_folded.emplace(key, &category);
    if (is_new) continue;
    table.notes.push_back(fmt::format("{} and {} in {} are two categories, though they look alike",
                                      excerpt(*entry->second), excerpt(category), excerpt(column.name)));
    if (++pairs == 5) return;
  }
}

/// What the options and the header say about each column.
std::vector<Role> given_roles(CsvTable& table, std::optional<size_t> target) {
  std::vector<Role> roles(table.width(), Role::unknown);
  for (const std::string& name : table.options.text) roles[table.require(name)] = Role::chosen_text;
  for (const std::string& name : table.options.dates) {
    const size_t column = table.require(name);
    if (column == target || roles[column] == Role::chosen_text)
      fail(table.path, "{} cannot be both dates and {}", excerpt(name),
           column == target ? "the target" : "text");
    roles[column] = Role::dates;
  }
  if (table.first_is_unnamed && roles[0] == Role::unknown && target != 0) {
    roles[0] = Role::left_out;
    table.notes.emplace_back("left out column 1, which has no name and so seems to number the rows");
  }
  for (const std::string& name : table.options.ignore) {
    if (table.require(name) == target) fail(table.path, "{} is both the target and ignored", excerpt(name));
    roles[table.require(name)] = Role::left_out;
  }
  return roles;
}

/// Why a column of text, or one without values, is of no use as a feature. Empty if it is of use.
std::string why_useless(Role role, size_t categories, const ColumnSurvey& column) {
  if (categories == 0) return "it is empty";
  const auto cells = static_cast<size_t>(column.texts + column.numbers);
  if (role == Role::chosen_text || categories <= std::clamp(cells / 2, few_categories, most_categories))
    return "";
  return fmt::format("its {}{} different texts look like names or notes; the text option would keep it",
                     categories > most_categories ? "over " : "", std::min(categories, most_categories));
}

/// Whether the column's last number is the sum of at least ten above it, and larger than any of those.
bool ends_with_its_sum(const CsvTable& table, const CsvPlan& plan, size_t column) {
  const auto value_in = [&](size_t row) -> double {
    if (const float known = plan.values[row * table.width() + column]; !std::isnan(known)) return known;
    CellCursor walk = table.cursor(plan.rows[row]);
    for (size_t i = 0; i < column; ++i) walk.next();
    const std::string_view cell = walk.next();
    return table.is_missing(cell) ? 0 : read_number(cell).with(plan.decimal);
  };
  const double last = value_in(plan.rows.size() - 1);
  double sum = 0;
  int64_t terms = 0;
  for (size_t row = 0; row + 1 < plan.rows.size(); ++row) {
    const double value = value_in(row);
    if (std::abs(value) >= std::abs(last)) return false;
    sum += value;
    terms += value != 0 ? 1 : 0;
  }
  return terms >= 10 && std::abs(sum - last) <= 1e-4 * std::abs(last);
}

/// A row of totals has a label or a gap beside its sums. Gives the column of one of those.
std::optional<size_t> find_total(const CsvTable& table, const CsvPlan& plan,
                                 const std::vector<size_t>& numeric) {
  CellCursor walk = table.cursor(plan.rows.back());
  size_t numbers = 0;
  for (size_t i = 0; i < table.width(); ++i) numbers += read_number(walk.next()).is_number() ? 1 : 0;
  if (numbers == table.width()) return std::nullopt;
  const auto found = std::find_if(numeric.begin(), numeric.end(),
                                  [&](size_t column) { return ends_with_its_sum(table, plan, column); });
  return found == numeric.end() ? std::nullopt : std::optional(*found);
}

/// What a column that no option speaks of holds.
Role role_of(const ColumnSurvey& column, bool is_target, bool is_screened) {
  // A column in which numbers are at least half is one of numbers, and text in it a mistake to report.
  if (column.numbers > 0 && column.numbers >= column.texts)
    return is_screened && holds_codes(column) ? Role::left_out : Role::numbers;
  if (is_screened && column.dates > 0 && column.dates == column.texts + column.numbers) return Role::dates;
  return is_target ? Role::chosen_text : Role::text;
}

/// Settles the unknown roles, and the plan's values and decimal mark. Drops a last row of totals.
std::vector<ColumnSurvey> settle_roles(CsvTable& table, CsvPlan& plan, std::vector<Role>& roles,
                                       const std::vector<bool>& screened) {
  std::vector<bool> unknown(roles.size());
  for (size_t i = 0; i < roles.size(); ++i) unknown[i] = roles[i] == Role::unknown;
  const size_t earlier_notes = table.notes.size();
  std::vector<ColumnSurvey> surveys;
  const auto find_numeric = [&] {
    surveys = survey(table, plan.rows, unknown, plan.values);
    std::vector<size_t> numeric;
    for (size_t i = 0; i < roles.size(); ++i) {
      if (!unknown[i]) continue;
      roles[i] = role_of(surveys[i], i == plan.target_source, screened[i]);
      if (roles[i] == Role::numbers) numeric.push_back(i);
    }
    return numeric;
  };
  const auto settle_decimal = [&](const std::vector<size_t>& numeric) {
    plan.encoding.decimal = choose_decimal(table, surveys, numeric);
    plan.decimal = plan.encoding.decimal.value_or('.');
  };
  const std::vector<size_t> numeric = find_numeric();
  settle_decimal(numeric);
  if (const auto total = table.options.drop_totals ? find_total(table, plan, numeric) : std::nullopt) {
    table.notes.resize(earlier_notes);
    table.notes.push_back(
        fmt::format("dropped line {}, whose {} is the total of the rows above; an option keeps totals",
                    plan.rows.back().line, excerpt(table.names[*total])));
    plan.rows.pop_back();
    settle_decimal(find_numeric());
  }
  if (table.match_missing_by_value(plan.decimal)) {
    drop_rows_without(plan.target_source, table, plan.rows);
    for (const size_t i : find_numeric()) require_numbers(table, surveys[i], i);
  }
  return surveys;
}

/// Notes the columns that may not be what they are taken for, and leaves out those of them that are screened.
void screen_columns(CsvTable& table, const CsvPlan& plan, const std::vector<ColumnSurvey>& surveys,
                    const std::vector<bool>& screened, std::vector<Role>& roles) {
  for (size_t i = 0; i < roles.size(); ++i) {
    const std::string name = excerpt(table.names[i]);
    const ColumnSurvey& column = surveys[i];
    if (roles[i] == Role::left_out && column.text) {
      table.notes.push_back(
          fmt::format("left out {}: it holds codes such as {}; the text option would keep it", name,
                      excerpt(column.text.cell)));
    } else if (roles[i] == Role::dates && column.text) {
      table.notes.push_back(fmt::format("took {} as dates, which give the day, weekday and season", name));
    } else if (roles[i] == Role::text && looks_like_a_date(column.text.cell)) {
      table.notes.push_back(fmt::format(
          "{} seems to hold dates, such as {}, but is taken as text; the dates option reads them if "
          "all are written as YYYY-MM-DD, where day and month cannot be mixed up",
          name, excerpt(column.text.cell)));
    } else if (roles[i] == Role::numbers && i != plan.target_source &&
               numbers_the_rows(table, i, column, plan.values)) {
      const auto others = std::ssize(roles) - std::count(roles.begin(), roles.end(), Role::left_out) -
                          (plan.target_source ? 2 : 1);
      if (screened[i] && others > 0) roles[i] = Role::left_out;
      table.notes.push_back(
          roles[i] == Role::left_out
              ? fmt::format("left out {}, which seems to number the rows; the keep option would keep it",
                            name)
              : fmt::format("{} seems to number the rows, which would give away a sorted target", name));
    }
  }
}

void note_other_unit(CsvTable& table, const io::CsvColumn& column, const ColumnSurvey& found) {
  if (!column.unit || !found.number || found.unit == *column.unit) return;
  table.notes.push_back(
      fmt::format("the unit of {} differs: line {} has {}, but the encoding is for numbers {}{}",
                  excerpt(column.name), found.number.line, excerpt(found.number.cell),
                  column.unit->empty() ? "without one" : "with " + excerpt(*column.unit),
                  found.unit == "%" || column.unit == "%" ? "; 50% is read as 0.5, and 50 as 50" : ""));
}

/// Where a column of the encoding is in a table without a header, which may lack the target.
std::optional<size_t> source_by_position(const CsvTable& table, const io::CsvEncoding& encoding,
                                         int64_t position) {
  const auto width = static_cast<int64_t>(table.width());
  if (position < 0 || position >= encoding.file_columns) {
    fail(table.path, "the encoding has position {} among {} columns", position, encoding.file_columns);
  }
  if (width == encoding.file_columns) return position;
  if (!encoding.target || width != encoding.file_columns - 1) {
    fail(table.path, "has {} and no header, but the encoding is for {}", counted(width, "column"),
         encoding.file_columns);
  }
  if (position == encoding.target->position) return std::nullopt;
  return position - (position > encoding.target->position ? 1 : 0);
}

}  // namespace

CsvPlan learn_encoding(CsvTable& table) {
  CsvPlan plan{.encoding = {.file_columns = static_cast<int64_t>(table.width()),
                            .missing = table.missing_words,
                            .delimiter = table.delimiter},
               .rows = {table.rows().begin(), table.rows().end()}};
  if (!table.options.target.empty()) plan.target_source = table.require(table.options.target);
  drop_rows_without(plan.target_source, table, plan.rows);
  std::vector<Role> roles = given_roles(table, plan.target_source);
  std::vector<bool> screened(roles.size(), table.options.screen);
  for (const std::string& name : table.options.keep) screened[table.require(name)] = false;
  if (plan.target_source) screened[*plan.target_source] = false;
  const std::vector<ColumnSurvey> surveys = settle_roles(table, plan, roles, screened);
  screen_columns(table, plan, surveys, screened, roles);

  std::vector<std::vector<std::string>> categories = find_categories(table, plan.rows, roles);
  std::string one_hot;
  for (size_t i = 0; i < roles.size(); ++i) {
    if (roles[i] == Role::left_out) continue;
    io::CsvColumn column{table.names[i], static_cast<int64_t>(i), std::move(categories[i])};
    column.is_date = roles[i] == Role::dates;
    if (roles[i] == Role::numbers) column.unit = surveys[i].unit;
    const std::string flaw =
        column.unit || column.is_date ? "" : why_useless(roles[i], column.categories.size(), surveys[i]);
    if (!flaw.empty()) {
      table.notes.push_back(fmt::format("left out {}: {}", excerpt(column.name), flaw));
      continue;
    }
    note_lookalikes(table, column);
    if (i == plan.target_source) {
      plan.encoding.target = std::move(column);
      continue;
    }
    if (column.is_text()) {
      one_hot += fmt::format("{}{} ({})", one_hot.empty() ? "" : ", ", excerpt(column.name),
                             column.categories.size());
    }
    plan.encoding.columns.push_back(std::move(column));
    plan.sources.push_back(i);
  }
  if (!one_hot.empty()) table.notes.push_back("text columns, with one feature for each value: " + one_hot);
  return plan;
}

CsvPlan match_encoding(CsvTable& table, const io::CsvEncoding& encoding) {
  CsvPlan plan{.encoding = encoding, .rows = {table.rows().begin(), table.rows().end()}};
  std::vector<bool> taken(table.width());
  std::vector<bool> is_numeric(table.width());
  std::vector<size_t> numeric;
  const auto locate = [&](const io::CsvColumn& column) {
    const std::optional<size_t> source =
        table.has_header ? table.find(column.name) : source_by_position(table, encoding, column.position);
    if (!source) return source;
    if (*source >= table.width() || taken[*source]) {
      fail(table.path, "has no column of its own for the encoding's {}", excerpt(column.name));
    }
    taken[*source] = true;
    is_numeric[*source] = !column.is_text() && !column.is_date;
    if (is_numeric[*source]) numeric.push_back(*source);
    return source;
  };
  std::vector<std::string> absent;
  for (const io::CsvColumn& column : encoding.columns) {
    const std::optional<size_t> source = locate(column);
    source ? plan.sources.push_back(*source) : absent.push_back(column.name);
  }
  if (!absent.empty()) {
    fail(table.path, "lacks {}, which the encoding needs; its columns are {}", list_of(absent),
         list_of(table.names));
  }
  if (encoding.target) plan.target_source = locate(*encoding.target);
  std::vector<ColumnSurvey> surveys = survey(table, plan.rows, is_numeric, plan.values);
  plan.decimal = choose_decimal(table, surveys, numeric).value_or(encoding.decimal.value_or('.'));
  if (table.match_missing_by_value(plan.decimal)) surveys = survey(table, plan.rows, is_numeric, plan.values);
  for (size_t i = 0; i < plan.sources.size(); ++i)
    note_other_unit(table, encoding.columns[i], surveys[plan.sources[i]]);
  if (plan.target_source) note_other_unit(table, *encoding.target, surveys[*plan.target_source]);
  return plan;
}

}  // namespace spool::detail

int64_t spool::io::CsvColumn::feature_count() const {
  return is_date ? std::ssize(detail::date_features) : std::max<int64_t>(std::ssize(categories), 1);
}

std::vector<std::string> spool::io::CsvEncoding::feature_names() const {
  std::vector<std::string> names;
  for (const CsvColumn& column : columns) {
    if (column.is_date) {
      for (const char* part : detail::date_features) names.push_back(column.name + part);
      continue;
    }
    if (!column.is_text()) names.push_back(column.name);
    for (const std::string& category : column.categories) names.push_back(column.name + "=" + category);
  }
  return names;
}
