#include "core/internal/fail.hpp"

#include "core/internal/kernel.hpp"

namespace spool::detail {

void throw_error(std::string_view who, fmt::string_view rule, fmt::format_args values) {
  throw Error(std::string(who) + ": " + fmt::vformat(rule, values));
}

void throw_fault(const char* op_name, const Fault& fault) {
  throw_error(fault.who != nullptr ? fault.who : op_name, fault.rule,
              fmt::make_format_args(fault.value, fault.limit));
}

}  // namespace spool::detail
