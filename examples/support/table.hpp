// A CSV or LIBSVM file as the tabular example reads it.
#pragma once
#include <spool/io.hpp>

#include "examples/support/flags.hpp"

namespace example {

struct Table {
  spool::Tensor features;
  spool::Tensor labels;         ///< i64 for a text target, else f32. Undefined if the file has none.
  std::vector<int64_t> lines;   ///< Of the rows of a CSV file.
  spool::io::Metadata reading;  ///< What gives another file the same columns.
};

/// The classes of a text target; none for numbers.
std::vector<std::string> text_classes(const spool::io::Metadata& reading);
/// The features that stand for a text column's values, or for a date's weekday and season.
std::vector<int64_t> unscaled_features(const spool::io::Metadata& reading);

class TableReader {
 public:
  /// Adds the flags that say how a file is read. They write into this object.
  explicit TableReader(Flags& flags);

  /// CSV if there is a --target, and else LIBSVM. `resumed` is the metadata of a run that goes on.
  Table read(const std::string& path, const spool::io::Metadata& resumed) const;
  Table read_like(const std::string& path, const spool::io::Metadata& reading, int64_t features) const;

 private:
  spool::io::CsvOptions csv_options() const;

  spool::io::CsvOptions csv_;
  std::vector<std::string> missing_;
  std::string delimiter_;
  std::string decimal_;
  std::string header_;
  int64_t skip_lines_ = -1;
  bool keep_totals_ = false;
};

}  // namespace example
