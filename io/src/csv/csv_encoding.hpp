// Which columns of a table become features, and how.
#pragma once
#include "io/src/csv/csv_table.hpp"

namespace spool::detail {

/// An encoding, and where its columns are in one table.
struct CsvPlan {
  io::CsvEncoding encoding;
  std::vector<size_t> sources;  ///< One for each of the encoding's columns.
  std::optional<size_t> target_source;
  std::vector<CsvRow> rows;
  std::vector<float> values;  ///< [rows, the table's columns], as survey() gives them.
  char decimal = '.';
};

/// Works an encoding out from the table, all but its means. Rows without a target are dropped.
CsvPlan learn_encoding(CsvTable& table);
CsvPlan match_encoding(CsvTable& table, const io::CsvEncoding& encoding);

}  // namespace spool::detail
