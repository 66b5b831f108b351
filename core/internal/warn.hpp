// The one way to say that something is allowed, but probably not what was meant.
#pragma once
#include <set>
#include <string>

#include "core/internal/fail.hpp"

namespace spool::detail {

/// The causes that have been reported. A compiled step has its own, and the process one for all else.
using Causes = std::set<std::string>;
inline constinit thread_local Causes* causes_of_step = nullptr;

void send_warning(std::string_view who, fmt::string_view rule, fmt::format_args values);

/// Reports "who: rule", unless this `who` has reported this rule before, with whatever values.
template <class... Values>
void warn(std::string_view who, fmt::format_string<const Values&...> rule, const Values&... values) {
  send_warning(who, text_of(rule), fmt::make_format_args(values...));
}

}  // namespace spool::detail
