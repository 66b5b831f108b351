#include "io/src/csv/csv_table.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "io/internal/file.hpp"
#include "io/src/csv/csv_number.hpp"
#include "io/src/text.hpp"

namespace spool::detail {
namespace {

/// The rows that decide on the delimiter, the titles and the header.
constexpr size_t sample_rows = 100;

/// The most common number of cells, and how many rows have it. In a tie, the larger.
std::pair<size_t, size_t> usual_width(std::span<const CsvRow> rows) {
  std::map<size_t, size_t> rows_of_width;
  for (const CsvRow& row : rows) ++rows_of_width[row.cells];
  std::pair<size_t, size_t> usual{};
  for (const auto& width : rows_of_width)
    usual = width.second >= usual.second ? decltype(usual)(width) : usual;
  return usual;
}

/// What a delimiter makes of the first rows.
struct Cut {
  size_t agreeing = 0;  ///< The rows of the usual width; none if that is a single cell.
  double numbers = 0;   ///< Their share among the cells.
  bool beats(const Cut& other) const {
    return std::pair(agreeing, numbers) > std::pair(other.agreeing, other.numbers);
  }
};

Cut try_cut(std::string_view text, Delimiter delimiter, int64_t skip_lines) {
  const CsvRows sample = split_rows(text, delimiter, skip_lines, sample_rows);
  const auto [width, agreeing] = usual_width(sample.rows);
  double cells = 0;
  double numbers = 0;
  for (const CsvRow& row : sample.rows) {
    for (const std::string_view cell : sample.cells(row, row.cells)) numbers += read_number(cell).is_number();
    cells += static_cast<double>(row.cells);
  }
  return {width < 2 ? 0 : agreeing, numbers / std::max(cells, 1.0)};
}

/// The delimiter that cuts most rows into the same number of cells. In a tie, the one that leaves the largest
/// share of numbers, so that "1,5;2,5" is two cells and not three. Spaces are the last resort.
Delimiter choose_delimiter(std::string_view text, const io::CsvOptions& options) {
  const auto cut = [&](Delimiter delimiter) {
    return try_cut(text, delimiter, options.skip_lines.value_or(0));
  };
  constexpr Delimiter spaces{' ', true};
  if (options.delimiter == ' ') return {' ', cut(spaces).agreeing > cut({' '}).agreeing};
  if (options.delimiter) return {*options.delimiter};
  Delimiter best;
  Cut best_cut;
  for (const char character : {'\t', ';', ',', '|'}) {
    if (const Cut tried = cut({character}); tried.agreeing > 0 && tried.beats(best_cut)) {
      best_cut = tried;
      best = {character};
    }
  }
  if (best_cut.agreeing > 0) return best;
  // A single column may hold "1 250" or "12 kg". But a target or an encoding can tell that there are more.
  const Cut spaced = cut(spaces);
  if (spaced.agreeing == 0 || cut(best).numbers >= 0.5) return best;
  if (options.encoding)
    return options.encoding->delimiter == ' ' || options.encoding->columns.size() > 1 ? spaces : best;
  return spaced.numbers > (options.target.empty() ? 0.5 : 0) ? spaces : best;
}

std::optional<int64_t> as_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// What the rows below say about a column's first cell.
struct FirstCell {
  int64_t numbers_below = 0;
  int64_t texts_below = 0;
  bool recurs = false;
};

}  // namespace

std::string list_of(const std::vector<std::string>& names, size_t most) {
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) list += (i > 0 ? ", " : "") + excerpt(names[i]);
  return names.size() > most ? fmt::format("{} and {} more", list, names.size() - most) : list;
}

CsvTable::CsvTable(const std::string& file, const io::CsvOptions& given) : path(file), options(given) {
  if (options.encoding) missing_words = options.encoding->missing;
  if (!options.encoding || options.missing != io::CsvOptions().missing) {
    missing_words.insert(missing_words.end(), options.missing.begin(), options.missing.end());
  }
  for (const std::string& word : missing_words) missing_initials_.set(static_cast<uint8_t>(word.c_str()[0]));
  const std::string text = read_text(path, options.charset);
  const Delimiter chosen = choose_delimiter(text, options);
  delimiter = chosen.character;
  if (chosen.in_runs && !options.delimiter) notes.emplace_back("took the spaces as the delimiter");
  split_ = split_rows(text, chosen, options.skip_lines.value_or(0));
  if (!split_.error.empty()) fail(path, "{}", split_.error);
  if (split_.rows.empty()) fail(path, "holds no rows");
  if (!options.delimiter && delimiter == ',') consider_one_column(text);
  if (!options.skip_lines) skip_titles();
  has_header = options.header ? *options.header : starts_with_header();
  name_columns();
  if (has_header) skip_repeated_headers();
  if (rows().empty()) fail(path, "holds a header but no rows");
  check_widths();
}

bool CsvTable::is_missing_word(std::string_view cell) const {
  return std::find(missing_words.begin(), missing_words.end(), cell) != missing_words.end();
}

bool CsvTable::is_missing_number(std::string_view cell) const {
  return std::count(missing_numbers_.begin(), missing_numbers_.end(), read_number(cell).with(decimal_)) > 0;
}

bool CsvTable::match_missing_by_value(char decimal) {
  decimal_ = decimal;
  for (const std::string& word : missing_words) {
    const CellNumber number = read_number(word);
    if (!number.is_number()) continue;
    const double value = number.with(decimal);
    missing_numbers_.push_back(std::isnan(value) ? number.with(decimal == '.' ? ',' : '.') : value);
  }
  return !missing_numbers_.empty();
}

std::span<const CsvRow> CsvTable::sample() const {
  return rows().first(std::min(rows().size(), sample_rows));
}

/// Below a single cell, "1,5" is either a named column's number or two numbers under a title.
void CsvTable::consider_one_column(std::string_view text) {
  const CsvRow top = rows()[0];
  const std::span<const CsvRow> first = sample();
  const bool is_cut =
      std::any_of(first.begin(), first.end(), [](const CsvRow& row) { return row.cells > 1; });
  if (top.cells > 1 || !is_cut || try_cut(text, {'\t'}, top.line).numbers <= 0.5) return;
  if (!names_a_known_column(split_.cells(top, 1))) {
    notes.emplace_back(
        "cut the rows at their commas; if each is one number, set the delimiter option to ';'");
    return;
  }
  delimiter = '\t';
  split_ = split_rows(text, {delimiter}, options.skip_lines.value_or(0));
  if (!split_.error.empty()) fail(path, "{}", split_.error);
}

/// A title is a leading row that starts with text, and fills at most half of the table's columns; or, with a
/// delimiter in its words, is narrower than the table and has no numbers right below it.
void CsvTable::skip_titles() {
  const size_t width = usual_width(sample()).first;
  size_t fullest = 0;
  for (const CsvRow& row : sample()) fullest = std::max(fullest, row.cells == width ? row.filled : 0);
  const auto has_numbers = [&](const CsvRow& row) {
    const std::vector<std::string_view> cells = split_.cells(row, row.used);
    return std::any_of(cells.begin(), cells.end(), [](auto cell) { return read_number(cell).is_number(); });
  };
  const auto is_title = [&](const CsvRow& row, const CsvRow& next) {
    const std::vector<std::string_view> cells = split_.cells(row, row.used);
    if (cells[0].starts_with('#') && row.cells != width) return true;
    // The header that pandas writes starts with an empty cell.
    const size_t filled = row.filled + (cells[0].empty() && row.used == width ? 1 : 0);
    const std::string_view first =
        *std::find_if(cells.begin(), cells.end(), [](auto cell) { return !cell.empty(); });
    const bool is_narrow =
        2 * filled <= fullest || (row.cells < width && filled < fullest && !has_numbers(next));
    return is_narrow && !read_number(first).is_number() && !is_missing(first);
  };
  const std::span<const CsvRow> all = rows();
  while (first_row_ + 1 < all.size() && is_title(all[first_row_], all[first_row_ + 1])) ++first_row_;
  if (first_row_ == 0) return;
  const std::string title = excerpt(cursor(all[0]).next());
  notes.push_back(
      fmt::format("the table starts on line {}; skipped the text above it: {}", all[first_row_].line, title));
}

bool CsvTable::names_a_known_column(const std::vector<std::string_view>& cells) const {
  std::set<std::string> known{folded(options.target)};
  if (options.encoding) {
    for (const io::CsvColumn& column : options.encoding->columns) known.insert(folded(column.name));
    if (options.encoding->target) known.insert(folded(options.encoding->target->name));
  }
  const auto is_known = [&](std::string_view cell) { return !cell.empty() && known.contains(folded(cell)); };
  // Names that are numbers could be data, unless a whole header of them comes again.
  return (options.encoding && std::all_of(cells.begin(), cells.end(), is_known)) ||
         std::any_of(cells.begin(), cells.end(),
                     [&](std::string_view cell) { return is_known(cell) && !read_number(cell).is_number(); });
}

bool CsvTable::starts_with_header() const {
  const CsvRow& first = rows()[0];
  const std::vector<std::string_view> top = split_.cells(first, first.used);
  if (names_a_known_column(top)) return true;
  std::vector<FirstCell> columns(top.size());
  for (const CsvRow& row : sample().subspan(1)) {
    CellCursor walk = cursor(row);
    for (size_t i = 0; i < std::min(top.size(), row.cells); ++i) {
      const std::string_view cell = walk.next();
      if (is_missing(cell)) continue;
      ++(read_number(cell).is_number() ? columns[i].numbers_below : columns[i].texts_below);
      columns[i].recurs = columns[i].recurs || cell == top[i];
    }
  }
  std::optional<size_t> like_a_name;
  std::optional<size_t> like_data;
  bool counts_from_zero = top.size() > 2;  // The header that pandas gives unnamed columns.
  for (size_t i = 0; i < top.size(); ++i) {
    counts_from_zero = counts_from_zero && as_integer(top[i]) == static_cast<int64_t>(i);
    if (is_missing(top[i])) continue;
    if (read_number(top[i]).is_number() || (columns[i].recurs && columns[i].numbers_below == 0)) {
      like_data = i;
    } else if (columns[i].numbers_below > columns[i].texts_below) {
      like_a_name = i;
    }
  }
  constexpr std::string_view way_out = "set the header option to say whether this line is a header";
  if (counts_from_zero)
    refuse(first.line, 0, fmt::format("0, 1, 2 and so on may be names or values; {}", way_out));
  if (like_a_name && like_data) {
    refuse(first.line, *like_a_name,
           fmt::format("{} looks like a column's name, but {} in column {} like a value; {}",
                       excerpt(top[*like_a_name]), excerpt(top[*like_data]), *like_data + 1, way_out));
  }
  // An encoding's names were not found, so only a name above numbers can still mean a header.
  return like_a_name || (!like_data && !options.encoding);
}

void CsvTable::name_columns() {
  const CsvRow& first = rows()[0];
  // Empty cells at the end of a row come from a trailing delimiter, unless other rows fill them.
  size_t count = first.used;
  for (const CsvRow& row : rows()) count = std::max(count, std::min(row.used, first.cells));
  if (!has_header && options.encoding &&
      options.encoding->file_columns >= static_cast<int64_t>(first.cells)) {
    count = first.cells;
  }
  std::vector<std::string_view> cells = split_.cells(first, count);
  if (cells[0].starts_with("# ")) cells[0] = trimmed(cells[0].substr(2));  // As numpy.savetxt writes it.
  first_is_unnamed = has_header && cells[0].empty();
  std::map<std::string, size_t> seen;
  for (size_t i = 0; i < count; ++i) {
    const std::string name =
        has_header && !cells[i].empty() ? std::string(cells[i]) : fmt::format("column {}", i + 1);
    if (!seen.emplace(name, i).second) {
      refuse(first.line, i,
             fmt::format("{} is the name of column {} too; rename one", excerpt(name), seen[name] + 1));
    }
    names.push_back(name);
    by_folded_name_.emplace_back(folded(name), i);
  }
  std::sort(by_folded_name_.begin(), by_folded_name_.end());
  if (has_header) {
    ++first_row_;
  } else if (!options.header) {
    notes.push_back(fmt::format("line {} looks like values, so the columns go by their numbers", first.line));
  }
}

/// Files that were joined end to end have one header each.
void CsvTable::skip_repeated_headers() {
  const CsvRow header = split_.rows[first_row_ - 1];
  const std::vector<std::string_view> top = split_.cells(header, header.used);
  const auto is_number = [](std::string_view cell) { return read_number(cell).is_number(); };
  if (top.size() < 2 || std::all_of(top.begin(), top.end(), is_number)) return;
  int64_t first_line = 0;
  const size_t skipped = std::erase_if(split_.rows, [&](const CsvRow& row) {
    if (row.line <= header.line || row.used != header.used) return false;
    CellCursor walk = cursor(row);
    for (const std::string_view name : top) {
      std::string_view cell = walk.next();
      if (cell.starts_with("\xEF\xBB\xBF")) cell.remove_prefix(3);
      if (cell != name) return false;
    }
    if (first_line == 0) first_line = row.line;
    return true;
  });
  if (skipped == 0) return;
  notes.push_back(fmt::format("skipped {} of the header, the first on line {}",
                              counted(static_cast<int64_t>(skipped), "repeat"), first_line));
}

void CsvTable::check_widths() const {
  for (const CsvRow& row : rows()) {
    if (row.cells >= width() && row.used <= width()) continue;
    const bool is_short = row.cells < width();
    refuse(row.line, is_short ? row.cells : width(),
           fmt::format("the row that starts with {} has {}, but the table has {}; {}",
                       excerpt(cursor(row).next()),
                       counted(static_cast<int64_t>(is_short ? row.cells : row.used), "cell"),
                       counted(std::ssize(names), "column"),
                       is_short ? "complete or remove the row"
                                : fmt::format("put a cell that holds {} in quotes, or name every column",
                                              excerpt({&delimiter, 1}))));
  }
}

std::optional<size_t> CsvTable::find(std::string_view name) const {
  const std::pair<std::string, size_t> key(folded(name), 0);
  const auto first = std::lower_bound(by_folded_name_.begin(), by_folded_name_.end(), key);
  auto last = first;
  for (; last != by_folded_name_.end() && last->first == key.first; ++last) {
    if (names[last->second] == name) return last->second;
  }
  if (last - first > 1) {
    fail(path, "{} fits both {} and {}; spell it as the file does", excerpt(name),
         excerpt(names[first->second]), excerpt(names[(first + 1)->second]));
  }
  return first == last ? std::nullopt : std::optional(first->second);
}

size_t CsvTable::require(std::string_view name) const {
  if (const std::optional<size_t> column = find(name)) return *column;
  const int64_t number = as_integer(name).value_or(0);
  const int64_t count = std::ssize(names);
  if (number != 0 && number >= -count && number <= count) {
    return static_cast<size_t>(number < 0 ? count + number : number - 1);
  }
  if (!has_header) {
    fail(path, "has no header, so there is no column {}; give its number, from 1 to {}", excerpt(name),
         count);
  }
  fail(path, "has no column {}; its columns are {}", excerpt(name), list_of(names));
}

void CsvTable::refuse(int64_t line, size_t column, std::string_view rule) const {
  const std::string name = has_header && column < width() ? fmt::format(" ({})", excerpt(names[column])) : "";
  fail(path, "line {}, column {}{}: {}", line, column + 1, name, rule);
}

}  // namespace spool::detail
