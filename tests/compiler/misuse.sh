#!/usr/bin/env bash
# A compiled function of the wrong kind gets one error, in words. Takes the compiler and its flags.
set -euo pipefail

refuses() {
  local errors
  errors=$(LC_ALL=C "${compiler[@]}" -std=c++20 -fsyntax-only -x c++ - 2>&1 <<END | grep ' error: ' || true
#include <spool/compiler/compile.hpp>
using namespace spool;
Tensor use(const Tensor& x) { return $1; }
END
  )
  [[ $errors == *"$2"* && $errors != *$'\n'* ]] || { echo "$1 gave: $errors" && exit 1; }
}

compiler=("$@")
refuses 'compile([](const Tensor& t, float) { return t; })(x, 0.5)' 'a plain number arrives as a 0-d tensor'
refuses 'compile([](Tensor& t) { return t; })(x)' 'const Tensor&'
refuses 'compile([](const Tensor& t, const char*) { return t; })(x, "mode")' 'only tensors and plain numbers'
refuses 'compile([](const Tensor&) { return 1.0; })(x)' 'returns nothing, a tensor'
