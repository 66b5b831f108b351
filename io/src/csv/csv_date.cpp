#include "io/src/csv/csv_date.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numbers>
#include <string>

namespace spool::detail {
namespace {

/// The text with 9 for each digit and a for each letter, to compare with patterns.
std::string outline_of(std::string_view text) {
  std::string outline(text);
  for (char& character : outline) {
    if (character >= '0' && character <= '9') character = '9';
    if ((character | ' ') >= 'a' && (character | ' ') <= 'z') character = 'a';
  }
  return outline;
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

}  // namespace

double read_date(std::string_view cell) {
  const std::string outline = outline_of(cell);
  if (!outline.starts_with("9999-99-99")) return NAN;
  const auto pair_at = [&](size_t at) { return (cell[at] - '0') * 10 + (cell[at + 1] - '0'); };
  const auto date = std::chrono::year(pair_at(0) * 100 + pair_at(2)) / pair_at(5) / pair_at(8);
  if (!date.ok()) return NAN;
  const auto days = static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
  if (cell.size() == 10) return days;

  if (!is_one_of(cell.substr(10, 1), {" ", "T"}) || outline.compare(11, 5, "99:99") != 0) return NAN;
  const bool has_seconds = outline.compare(16, 3, ":99") == 0;
  size_t end = has_seconds ? 19 : 16;
  if (has_seconds && outline[end] == '.')
    end = std::min(outline.find_first_not_of('9', end + 1), cell.size());
  const bool has_zone = cell.substr(end) == "Z" ||
                        is_one_of(outline.substr(end), {"+99", "-99", "+9999", "-9999", "+99:99", "-99:99"});
  const int seconds = has_seconds ? pair_at(17) : 0;
  if ((end < cell.size() && !has_zone) || pair_at(11) > 23 || pair_at(14) > 59 || seconds > 59) return NAN;
  return days + (pair_at(11) * 3600 + pair_at(14) * 60 + seconds) / 86400.0;
}

bool looks_like_a_date(std::string_view cell) {
  std::string outline = outline_of(cell);
  outline.erase(std::unique(outline.begin(), outline.end()), outline.end());
  const std::initializer_list<std::string_view> starts{"9-9-9", "9/9/9", "9.9.9", "9-a-9", "9 a 9", "a 9, 9"};
  return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) {
    return outline == start || outline.starts_with(std::string(start) + " 9:9") ||
           outline.starts_with(std::string(start) + "a9:9");
  });
}

void write_date_features(double days, float* out) {
  std::fill_n(out, date_features.size(), 0.0F);
  out[0] = static_cast<float>(days);
  if (std::isnan(days)) return;
  const std::chrono::sys_days day{std::chrono::days(static_cast<int>(std::floor(days)))};
  out[std::chrono::weekday(day).iso_encoding()] = 1;
  // The mean year keeps 1 January within a day or two of the angle 0.
  const double angle = 2 * std::numbers::pi * days / 365.2425;
  out[8] = static_cast<float>(std::sin(angle));
  out[9] = static_cast<float>(std::cos(angle));
}

}  // namespace spool::detail
