// Reads tables from text.
#pragma once
#include <spool/io/csv.hpp>

#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

namespace spool::test {

using Names = std::vector<std::string>;

inline io::CsvData csv(const std::string& text, io::CsvOptions options = {}) {
  options.quiet = true;
  return io::load_csv(ScratchFile(text).path, options);
}

inline Verdict csv_refused(const std::string& text, const Names& parts, const io::CsvOptions& options = {}) {
  return refuses([&] { csv(text, options); }, parts);
}

inline bool notes(const io::CsvData& data, const std::string& part) {
  std::string all;
  for (const std::string& note : data.notes) all += note + "\n";
  return all.find(part) != std::string::npos;
}

}  // namespace spool::test
