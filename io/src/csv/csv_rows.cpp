#include "io/src/csv/csv_rows.hpp"

#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "io/src/text.hpp"

namespace spool::detail {
namespace {

/// Feeds libcsv a line at a time, which keeps the line numbers, and all allocation out of its callbacks.
class Splitter {
 public:
  Splitter(CsvRows& result, Delimiter delimiter) : result_(result), skips_empty_(delimiter.in_runs) {
    csv_init(&parser_, strict);
    csv_set_delim(&parser_, static_cast<unsigned char>(delimiter.character));
    csv_set_blk_size(&parser_, 1 << 16);
  }
  ~Splitter() { csv_free(&parser_); }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;

  /// `line` is without its line end.
  void add_line(std::string_view line, int64_t number) {
    if (row_.line == 0) row_ = {.line = number, .first_byte = size_};
    // A cell's size takes the room of its delimiter or line end; a long cell needs one byte more.
    pending_ += line.size() + 2 + line.size() / long_cell;
    if (result_.bytes.size() < row_.first_byte + pending_)
      result_.bytes.resize(row_.first_byte + pending_ + 4096);
    if (!feed(line) || !feed("\n")) {
      result_.error = fmt::format(
          "line {}, column {}: text follows a closing quote{}; write a quote inside a "
          "quoted cell as \"\"",
          number, row_.cells + 1,
          number == row_.line ? "" : fmt::format(" in the row from line {}", row_.line));
      return;
    }
    if (row_ended_) {
      if (row_.filled > 0) result_.rows.push_back(row_);
      row_ = {};
      pending_ = 0;
      row_ended_ = false;
    }
  }

  void finish() {
    if (row_.line == 0 || !result_.error.empty()) return;
    result_.error = fmt::format("line {}, column {}: a quote is never closed", row_.line, row_.cells + 1);
  }

 private:
  static constexpr unsigned char strict = CSV_STRICT | CSV_REPALL_NL | CSV_EMPTY_IS_NULL;

  size_t parse(std::string_view text) {
    return csv_parse(&parser_, text.data(), text.size(), on_cell, end_row, this);
  }

  bool feed(std::string_view text) {
    while (true) {
      text.remove_prefix(parse(text));
      if (text.empty()) return true;
      if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
      if (parser_.quoted != 0) return false;
      // A quote inside a cell that did not start with one, as in 5'10", can only be meant as text.
      csv_set_opts(&parser_, strict - CSV_STRICT);
      text.remove_prefix(parse(text.substr(0, 1)));
      csv_set_opts(&parser_, strict);
    }
  }

  /// `text` is null for an empty cell without quotes.
  static void on_cell(void* text, size_t size, void* splitter) {
    auto& self = *static_cast<Splitter*>(splitter);
    if (text != nullptr || !self.skips_empty_) self.add_cell({static_cast<const char*>(text), size});
  }

  void add_cell(std::string_view cell) {
    const auto is_plain = [](char byte) { return byte > ' ' && byte <= '~'; };
    if (!cell.empty() && !(is_plain(cell.front()) && is_plain(cell.back()))) cell = trimmed(cell);
    ++row_.cells;
    result_.bytes[size_++] = static_cast<char>(std::min(cell.size(), long_cell));
    if (!cell.empty()) {
      ++row_.filled;
      row_.used = row_.cells;
      std::memcpy(result_.bytes.data() + size_, cell.data(), cell.size());
    }
    size_ += cell.size() + (cell.size() >= long_cell ? 1 : 0);
  }

  static void end_row(int /*terminator*/, void* splitter) {
    static_cast<Splitter*>(splitter)->row_ended_ = true;
  }

  CsvRows& result_;
  bool skips_empty_;
  csv_parser parser_{};
  CsvRow row_;
  size_t size_ = 0;     ///< The bytes of the result that are in use; the rest are NULs.
  size_t pending_ = 0;  ///< The most bytes that the present row can take.
  bool row_ended_ = false;
};

}  // namespace

std::vector<std::string_view> CsvRows::cells(const CsvRow& row, size_t count) const {
  std::vector<std::string_view> result(count);
  CellCursor walk = cursor(row);
  for (std::string_view& cell : result) cell = walk.next();
  return result;
}

CsvRows split_rows(std::string_view text, Delimiter delimiter, int64_t skip_lines, size_t max_rows) {
  CsvRows result;
  if (max_rows == SIZE_MAX) result.bytes.reserve(text.size() + text.size() / 100 + 8192);
  Splitter splitter(result, delimiter);
  for (int64_t number = 1; !text.empty() && result.error.empty() && result.rows.size() < max_rows; ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (number > skip_lines) splitter.add_line(line, number);
  }
  splitter.finish();
  return result;
}

}  // namespace spool::detail
