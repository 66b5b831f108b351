#!/usr/bin/env bash
# Unpacks Debian's arm64 builds of Spool's dependencies into the folder $1, for cmake/aarch64-linux-gnu.cmake.
# It needs no root, and leaves the system's packages and architectures alone.
set -euo pipefail
mkdir -p "${1:?name a folder}/apt/lists/partial"
cd "$1/apt"
wanted=(libhwy-dev libfmt-dev zlib1g-dev libcsv-dev libutf8proc-dev)
[[ ! -e ../unpacked || $(<../unpacked) != "${wanted[*]}" ]] || exit 0
touch status
options=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::Lists="$PWD/lists" -o Dir::State::status="$PWD/status" -o Dir::Cache="$PWD")
apt-get -qq "${options[@]}" update || true # A source without arm64 packages does no harm.
mapfile -t shared_libraries < <(apt-cache "${options[@]}" depends --important "${wanted[@]}" |
  grep -oE '\b(libhwy|libfmt|zlib|libcsv|libutf8proc)[0-9]\w*$')
apt-get -qq "${options[@]}" download "${wanted[@]}" "${shared_libraries[@]}"
for package in *.deb; do dpkg-deb -x "$package" ..; done
cd ..
rm -r apt
# A link to an absolute path would leave the folder.
find . -type l -lname '/*' | while read -r link; do ln -sf "$PWD$(readlink "$link")" "$link"; done
echo "${wanted[*]}" >unpacked
