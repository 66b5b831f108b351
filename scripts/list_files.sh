#!/usr/bin/env bash
# Lists the project's files in the language $1, new ones included.
set -euo pipefail
cd "$(dirname "$0")/.."
case $1 in
  c++) patterns=('*.cpp' '*.hpp' '*.c' '*.h' '*.cu' '*.cuh') ;;
  python) patterns=('*.py') ;;
  shell) patterns=('*.sh' dev .ci/run .ci/quick_compile '.ci/steps/*') ;;
esac
comm -23 <(git ls-files --cached --others --exclude-standard "${patterns[@]}" | sort -u) <(git ls-files --deleted | sort)
