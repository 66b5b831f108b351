#!/usr/bin/env bash
# Formats the C, C++, CUDA and Python code in place.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
source scripts/python_tools.sh

install_packages clang-format
scripts/list_files.sh c++ | xargs clang-format -i
mapfile -t files < <(scripts/list_files.sh python)
python_tool ruff format --quiet "${files[@]}"
