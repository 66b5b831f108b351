#!/usr/bin/env bash
# Builds and runs the tests and the benchmark of the CUDA back end, on a machine that needs no network.
#
#   scripts/gpu.sh pack FILE.tar.gz    on Debian or Ubuntu: packs the libraries that the build needs
#   scripts/gpu.sh run [FILE.tar.gz]   on the GPU machine, which has g++, nvcc, CMake and PyTorch
#
# Without a file, `run` takes the system's libraries. It builds in $SPOOL_GPU_BUILD, or else in build/gpu.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"

pack() {
  local packages=(libhwy-dev libeigen3-dev libfmt-dev nlohmann-json3-dev zlib1g-dev libcsv-dev libutf8proc-dev
    libcli11-dev doctest-dev)
  install_packages "${packages[@]}"
  local file
  dpkg-query -L "${packages[@]}" | grep -E '^/usr/(include|lib|share/(cmake|eigen3))/' | while read -r file; do
    [[ -d $file ]] || echo "$file"
    # A development package holds only links to its shared libraries.
    [[ $file != *.so ]] || printf '%s\n' "$(realpath "$file" | sed 's/\.so.*/.so/')".*
  done | sort -u | sed 's|^/||' | tar -czf "$1" -C / -T -
}

run() {
  local build=${SPOOL_GPU_BUILD:-$root/build/gpu} options=()
  if (($#)); then
    mkdir -p "$build/libraries"
    tar -xzf "$1" -C "$build/libraries"
    options=(-DCMAKE_PREFIX_PATH="$build/libraries/usr")
  fi
  nvidia-smi -L || fail "there is no GPU here"
  cmake -S "$root" -B "$build" -DSPOOL_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=native -DSPOOL_OPENBLAS=OFF \
    -DSPOOL_MPI=OFF -DSPOOL_VECTOR_TARGETS=AVX2 --log-level=WARNING "${options[@]}"
  cmake --build "$build" --parallel "$(nproc)" --target spool_cuda_tests bench_cuda_steps fashion_mnist >/dev/null

  # Every part runs, whichever fails.
  local failures=() tests=$build/tests/cuda/spool_cuda_tests
  part() {
    echo "== $1, after $SECONDS s"
    "${@:2}" || failures+=("$1")
  }
  part tests "$tests"
  part benchmark python3 "$root/bench/cuda/beside_pytorch.py" "$build/bench/bench_cuda_steps"
  # The test of a full memory makes cudaMalloc fail, which the sanitizer would count.
  part memcheck env SPOOL_CUDA_CACHE=0 compute-sanitizer --error-exitcode 1 --print-limit 5 "$tests" -tce='*running out*'
  part synccheck compute-sanitizer --tool synccheck --error-exitcode 1 --print-limit 5 "$tests" -tc='cuda:*' -tce='*running out*'
  ((${#failures[@]} == 0)) || fail "these parts failed: ${failures[*]}"
  echo "All passed in $SECONDS s"
}

case ${1:-}:$# in
  pack:2 | run:[12]) "$@" ;;
  *) fail "usage: $0 pack FILE.tar.gz | run [FILE.tar.gz]" ;;
esac
