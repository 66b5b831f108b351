// Files, in the library spool::io. See docs/reference/files.md.
#pragma once
#include <spool/io/checkpoint.hpp>
#include <spool/io/csv.hpp>
#include <spool/io/history.hpp>
#include <spool/io/libsvm.hpp>
#include <spool/io/tensor_files.hpp>
