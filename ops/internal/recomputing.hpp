#pragma once

namespace spool::detail {

/// What runs on this thread now has run before, and must leave running statistics alone.
inline constinit thread_local bool recomputing = false;

}  // namespace spool::detail
