# shellcheck shell=bash
# The Debian and Ubuntu packages for each job, and their installation.

# shellcheck disable=SC2034
build_packages=(g++ cmake ninja-build pkg-config libhwy-dev libeigen3-dev libfmt-dev libopenblas-openmp-dev
  nlohmann-json3-dev zlib1g-dev libcsv-dev libutf8proc-dev libcli11-dev doctest-dev)
cortex_m_packages=(gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm)
onnx_packages=(libonnx-dev libprotobuf-dev)
board_packages=(gcc-avr avr-libc simavr gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-user)
mpi_packages=(libopenmpi-dev openmpi-bin)
# shellcheck disable=SC2034
ci_packages=(ccache git make time locales python3 python3-venv shellcheck clang clang-format clang-tidy libclang-rt-dev
  libomp-dev lld llvm g++-aarch64-linux-gnu qemu-user dataset-fashion-mnist "${cortex_m_packages[@]}"
  "${onnx_packages[@]}" "${board_packages[@]}" "${mpi_packages[@]}")

# What the example $1 needs beyond the build, when run with the remaining arguments.
packages_for_example() {
  local name=$1
  shift
  case $name in
    on_device) echo "${cortex_m_packages[@]}" "${onnx_packages[@]}" ;;
    finetune | *onnx*) echo "${onnx_packages[@]}" ;;
    *_mpi) echo "${mpi_packages[@]}" ;;
  esac
  case " $* " in *" --data "* | *" --data="*) return ;; esac
  case $name in
    fashion_* | on_device) echo dataset-fashion-mnist ;;
    ngram_lm | sparse_text | char_transformer) echo fortunes ;;
  esac
}

# Installs those of the named packages that are missing. Without apt, or with SPOOL_NO_INSTALL set, as
# environment.yml does, the system is left alone.
install_packages() {
  if ! installs_with_apt; then
    wanted_packages+=("$@")
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo here; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  # One unreachable source fails the update, though the others may hold all that we need.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
    fail "could not install ${missing[*]}"
}

installs_with_apt() {
  [[ -z ${SPOOL_NO_INSTALL:-} ]] && command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# After a failure on a system where we install nothing, says what the job needs.
wanted_packages=()
list_wanted_packages() {
  ((${#wanted_packages[@]})) || return 0
  echo "This needs the following, as Debian names them (see docs/building.md):" >&2
  printf '  %s\n' "${wanted_packages[@]}" >&2
}

fail() {
  echo "error: $*" >&2
  exit 1
}
