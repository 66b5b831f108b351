# shellcheck shell=bash
# What the steps share. They run in the root of the checkout, and write only under build-ci and in a scratch folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/packages.sh

root=$PWD
work=$root/build-ci
mkdir -p "$work"
# Configurations that differ in a file or two, or only in where they lie, share their objects.
export CCACHE_DIR=$work/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
cmake_options=(-DCMAKE_BUILD_TYPE=Release -DSPOOL_WERROR=ON)

# configure NAME [OPTIONS]: sets up the build folder $work/NAME.
configure() {
  install_packages "${build_packages[@]}" "${onnx_packages[@]}" ccache
  cmake -S . -B "$work/$1" -G Ninja --log-level=WARNING "${cmake_options[@]}" "${@:2}"
}

# build NAME [TARGETS]
build() { cmake --build "$work/$1" --target "${@:2}" -- -k 0; }

# install_to PREFIX [NAME OPTIONS]: builds the libraries alone, and installs them. Without a name, all steps
# share one build, and take turns in it.
install_to() {
  local name=${2:-libraries}
  {
    flock 8
    configure "$name" -DBUILD_TESTING=OFF -DSPOOL_EXAMPLES=OFF "${@:3}"
    build "$name" all
    cmake --install "$work/$name" --prefix "$1" >/dev/null
  } 8>"$work/$name.lock"
}

# link_with_pkg_config PREFIX MODULES ARGS...: runs the compiler as a user of that installation would.
link_with_pkg_config() {
  local flags
  read -ra flags <<<"$(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs "$2")"
  g++ -std=c++20 "${@:3}" "${flags[@]}"
}

# conda_environment NAME PACKAGES...: sets $environment to a folder with those packages from conda-forge.
conda_environment() {
  environment=$work/$1
  [[ ! -e $environment/complete ]] || return 0
  command -v micromamba >/dev/null || fail "this needs micromamba"
  rm -rf "$environment"
  micromamba create -q -y -p "$environment" --override-channels -c conda-forge "${@:2}" || fail "micromamba could not install ${*:2}"
  touch "$environment/complete"
}

# Sets $archives to a folder for SPOOL_ARCHIVES.
pinned_sources() {
  archives=$work/archives
  flock "$archives.lock" scripts/fetch_pinned_sources.sh "$archives"
}

# Sets $scratch to a folder outside the checkout, which lasts until the step ends.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

# Ends a step that cannot run here. The summary does not count it as passed.
skipped_status=77
skip() {
  echo "Skipped: $*"
  exit $skipped_status
}

# Builds only the tests that exercise vector kernels.
# shellcheck disable=SC2034
only_kernel_tests='-DSPOOL_TEST_FILTER=^(ops|table)/'
