#include "io/src/csv/csv_number.hpp"

#include <algorithm>
#include <cstdlib>

#include "io/src/real_chars.hpp"
#include "io/src/text.hpp"

namespace spool::detail {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

size_t count_digits(std::string_view text) {
  return static_cast<size_t>(std::find_if_not(text.begin(), text.end(), is_digit) - text.begin());
}

/// NaN unless all of `text` is a number in C's spelling.
double parse_plain(std::string_view text) {
  double value = NAN;
  const char* const end = text.data() + text.size();
  const auto result = from_chars(text.data(), end, value);
  if (result.ptr != end) return NAN;
  if (result.ec != std::errc::result_out_of_range) return value;
  return text.find('-', 1) == std::string_view::npos ? INFINITY : 0;
}

bool strip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool strip_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// Reads digits in groups of three (or of two, as in India) and a fraction, without a sign.
double parse_grouped(std::string_view text, char decimal) {
  char plain[400];
  if (text.size() > sizeof plain) return NAN;
  size_t size = 0;
  const auto take = [&](size_t count) {
    size += text.copy(plain + size, count);
    text.remove_prefix(count);
  };
  take(count_digits(text));
  if (size >= 1 && size <= 3 && plain[0] != '0') {
    for (const std::string_view mark : {decimal == '.' ? "," : ".", " ", "'", "\u2019", "\u00A0", "\u202F"}) {
      size_t group = 3;
      while (strip_prefix(text, mark)) {
        group = count_digits(text);
        if (group != 3 && (group != 2 || mark != ",")) return NAN;
        take(group);
      }
      if (group != 3) return NAN;
    }
  }
  if (strip_prefix(text, {&decimal, 1})) {
    plain[size++] = '.';
  } else if (size == 0 || text.starts_with('.')) {
    return NAN;
  }
  take(text.size());
  return parse_plain({plain, size});
}

bool strip_minus(std::string_view& text) {
  if (strip_prefix(text, "-") || strip_prefix(text, "\u2212")) return true;
  strip_prefix(text, "+");
  return false;
}

CellNumber read_formatted(std::string_view text) {
  CellNumber number;
  const bool in_brackets = text.starts_with('(') && strip_suffix(text, ")") && strip_prefix(text, "(");
  bool negative = in_brackets || strip_minus(text);
  for (const std::string_view unit : {"%", "$", "\u20AC", "\u00A3", "\u00A5"}) {
    if (!strip_suffix(text, unit) && !strip_prefix(text, unit)) continue;
    number.unit = unit;
    text = trimmed(text);
    negative = negative || strip_minus(text);
    break;
  }
  const double divisor = (negative ? -1 : 1) * (number.unit == "%" ? 100 : 1);
  number.with_point = parse_grouped(text, '.') / divisor;
  number.with_comma = parse_grouped(text, ',') / divisor;
  return number;
}

/// As the mark in 1.234 could.
bool could_be_thousands(std::string_view digits, size_t mark) {
  return digits.size() == mark + 4 && mark >= 1 && mark <= 3 && digits[0] != '0';
}

}  // namespace

CellNumber read_number(std::string_view cell) {
  // The other reading of a number in C's spelling follows from where its point is.
  const double value = parse_plain(cell);
  if (!std::isnan(value)) {
    const std::string_view digits = cell.substr(cell[0] == '-' ? 1 : 0);
    const size_t whole = count_digits(digits);
    if (whole == digits.size() || digits[whole] != '.') return {value, value};
    if (!could_be_thousands(digits, whole)) return {.with_point = value};
  } else if (std::none_of(cell.begin(), cell.end(), is_digit)) {
    return {};
  }
  return read_formatted(cell);
}

}  // namespace spool::detail
