// Dates in cells, and the features that they give.
#pragma once
#include <array>
#include <string_view>

namespace spool::detail {

/// What follows the column's name in the name of each feature.
constexpr std::array<const char*, 10> date_features{
    "",        ":Monday",   ":Tuesday", ":Wednesday",  ":Thursday",
    ":Friday", ":Saturday", ":Sunday",  ":season sin", ":season cos"};

/// The days since 1970-01-01, for a date as ISO 8601 writes it, and else NaN. A time gives the fraction. Its
/// zone is not applied, so the weekday is the local one.
double read_date(std::string_view cell);

/// Whether a cell starts with a date in any order, such as 01/02/2024 or 3-Feb-24.
bool looks_like_a_date(std::string_view cell);

/// Fills all of date_features. For NaN, the first is NaN and the others are 0.
void write_date_features(double days, float* out);

}  // namespace spool::detail
