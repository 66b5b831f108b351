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

/// A cell is stored after a byte with its size. One of this size or more ends at a NUL instead.
constexpr size_t long_cell = 255;

/// Walks along a row. Cells are trimmed, and those past the end are empty.
class CellCursor {
 public:
  CellCursor(const char* first, size_t count) : next_(first), left_(count) {}
  std::string_view next() {
    if (left_ == 0) return {};
    const auto size = static_cast<uint8_t>(*next_++);
    const std::string_view cell = size == long_cell ? std::string_view(next_) : std::string_view(next_, size);
    next_ += cell.size() + (size == long_cell ? 1 : 0);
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
  std::string bytes;  ///< All cells.
  std::string error;  ///< Why the rows stop early, with line and column, if they do.
};

struct Delimiter {
  char character = ',';
  bool in_runs = false;  ///< Several count as one, as the spaces that align columns do.
};

/// `text` is as read_text() gives it.
CsvRows split_rows(std::string_view text, Delimiter delimiter, int64_t skip_lines,
                   size_t max_rows = SIZE_MAX);

}  // namespace spool::detail
