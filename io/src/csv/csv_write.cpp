#include <csv.h>

#include <spool/io/csv.hpp>

#include "io/internal/file.hpp"
#include "io/src/csv/csv_number.hpp"

namespace spool::detail {
namespace {

bool could_be_a_formula(std::string_view cell) {
  const size_t first = cell.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && cell.find_first_of("=+-@") == first &&
         !read_number(cell).is_number();
}

void append_cell(std::string& text, std::string cell) {
  if (could_be_a_formula(cell)) cell.insert(0, 1, '\'');
  // Semicolons and tabs too, since a spreadsheet may cut a line at those and find a formula behind them.
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos) {
    text += cell;
    return;
  }
  const size_t start = text.size();
  text.resize(start + csv_write(nullptr, 0, cell.data(), cell.size()));
  csv_write(&text[start], text.size() - start, cell.data(), cell.size());
}

}  // namespace
}  // namespace spool::detail

void spool::io::save_csv(const std::string& path, const std::vector<std::vector<std::string>>& rows) {
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (const std::string& cell : row) {
      if (&cell != row.data()) text += ',';
      detail::append_cell(text, cell);
    }
    if (row.size() == 1 && row[0].empty()) text += "\"\"";  // Readers skip an empty line.
    text += '\n';
  }
  detail::write_file(path, text);
}
