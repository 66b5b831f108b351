// A text cut into rows of cells.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace spool::detail {

struct CsvRow {
  int64_t line = 0;  ///< Where it starts, from 1.
  size_t first_byte = 0;
  size_t cells = 0;
  size_t filled = 0;  ///< The cells that are not empty.
  size_t used = 0;    ///< The cells up to the last one that is not empty.
};

/// Walks along a row. Cells are trimmed, and those past the end are empty.
class CellCursor {
 public:
  CellCursor(const char* first, size_t count) : next_(first), left_(count) {}
  std::string_view next() {
    if (left_ == 0) return {};
    const std::string_view cell(next_);
    next_ += cell.size() + 1;
    --left_;
    return cell;
  }

 private:
  const char* next_;
  size_t left_;
};

/// Rows without any text are left out.
struct CsvRows {
  CellCursor cursor(const CsvRow& row) const { return {bytes.data() + row.first_byte, row.cells}; }
  /// The first `count` cells.
  std::vector<std::string_view> cells(const CsvRow& row, size_t count) const;

  std::vector<CsvRow> rows;
  std::string bytes;  ///< All cells, each followed by a NUL.
  std::string error;  ///< Why the rows stop early, with line and column, if they do.
};

/// `text` is as read_text() gives it.
CsvRows split_rows(std::string_view text, char delimiter, int64_t skip_lines, size_t max_rows = SIZE_MAX);

}  // namespace spool::detail
