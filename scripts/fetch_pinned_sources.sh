#!/usr/bin/env bash
# Fills the folder $1, for SPOOL_ARCHIVES, with the releases that cmake/dependencies.cmake pins, from the sources
# of Debian 13. Those that Debian has packed again have another hash, and so are unpacked.
set -euo pipefail
mkdir -p "${1:?name a folder}"
cd "$1"
[[ ! -e complete ]] || exit 0
mkdir -p apt/lists/partial
cd apt
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | head -n 1)
echo "deb-src $mirror trixie main" >sources.list
options=(-qq -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD"
  -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null)
apt-get "${options[@]}" update
for entry in hwy:highway Eigen3:eigen3 nlohmann_json:nlohmann-json3 UTF8PROC:utf8proc FastFloat:fast-float \
  doctest:doctest fmt:fmtlib ZLIB:zlib CSV:libcsv CLI11:cli11 ONNX:onnx; do
  name=${entry%:*} package=${entry#*:}
  read -r address archive _ hash < <(apt-get "${options[@]}" source --print-uris "$package" | grep -E 'orig\.tar\.\w+ ')
  /usr/lib/apt/apt-helper -qq "${options[@]}" download-file "${address//\'/}" "$archive" "$hash"
  if [[ $archive =~ \+(ds|dfsg)|\.dfsg ]]; then
    mkdir -p "../$name"
    tar -xf "$archive" -C "../$name" --strip-components=1
  else
    mv "$archive" "../$name.archive"
  fi
done
cd ..
rm -r apt
touch complete
