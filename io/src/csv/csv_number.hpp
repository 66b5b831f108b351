// Numbers as spreadsheets show them, read the same way under any locale.
#pragma once
#include <cmath>
#include <string_view>

namespace spool::detail {

/// A cell's value under either decimal mark; NaN where that reading makes no sense. "1,5" has only the
/// second, "1,234.5" only the first, and "1,234" has two that differ.
struct CellNumber {
  bool is_number() const { return !std::isnan(with_point) || !std::isnan(with_comma); }
  double with(char decimal) const { return decimal == ',' ? with_comma : with_point; }

  double with_point = NAN;
  double with_comma = NAN;
  std::string_view unit;  ///< "%" (the values are then a hundredth), a currency sign, or nothing.
};

/// `cell` is trimmed.
CellNumber read_number(std::string_view cell);

}  // namespace spool::detail
