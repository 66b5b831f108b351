// The text of NAME.h and NAME.c.
#pragma once
#include <spool/compiler/export_c.hpp>

namespace spool::detail::c {

struct Files {
  std::string header;
  std::string source;
  ExportReport report;
};

/// Whether every header declares NAME_name.
bool is_common_name(const std::string& name);
/// The names have been checked.
Files make_files(const std::vector<NamedStep>& steps, const ExportOptions& options);

}  // namespace spool::detail::c
