// Tells code that is made of ops alone from code that looks at values.
#pragma once

namespace spool::detail {

/// Set whenever host code on this thread asks for a tensor's values, also if that is refused. Clear it with a
/// ScopedValue to learn what one call does.
inline constinit thread_local bool values_were_read = false;

}  // namespace spool::detail
