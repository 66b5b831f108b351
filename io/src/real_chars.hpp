// from_chars for floating point, which libc++ lacked until its version 20.
#pragma once
#ifdef SPOOL_FAST_FLOAT
#include <fast_float/fast_float.h>
namespace spool::detail {
using fast_float::from_chars;
}
#else
#include <charconv>
namespace spool::detail {
using std::from_chars;
}
#endif
