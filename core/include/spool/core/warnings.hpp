// Warnings name what is allowed, but probably not meant, and the way out.
#pragma once
#include <functional>
#include <string_view>

namespace spool {

/// Takes the text of each warning.
using WarningHandler = std::function<void(std::string_view text)>;

/// Sends warnings to `handler`, or, if that is empty, to standard error again. Each cause is reported once to
/// a handler, and once for each compiled step, on the thread that met it. A handler may throw.
void set_warning_handler(WarningHandler handler);

}  // namespace spool
