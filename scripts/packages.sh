# shellcheck shell=bash
# The packages for each job, and their installation by apt, dnf or Homebrew.

# shellcheck disable=SC2034
build_packages=(g++ cmake ninja-build pkg-config libhwy-dev libeigen3-dev libfmt-dev libopenblas-openmp-dev
  nlohmann-json3-dev zlib1g-dev libcsv-dev libutf8proc-dev libcli11-dev doctest-dev)
cortex_m_packages=(gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm)
onnx_packages=(libonnx-dev libprotobuf-dev protobuf-compiler)
board_packages=(gcc-avr avr-libc simavr gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-user)
mpi_packages=(libopenmpi-dev openmpi-bin)
# shellcheck disable=SC2034
ci_packages=(ccache doxygen git make time locales python3 python3-venv shellcheck clang clang-format clang-tidy libclang-rt-dev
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

# What Fedora and Homebrew call the package that Debian calls $2. Nothing where they have none, or need none;
# CMake then fetches a library that is missing.
name_for() {
  [[ $1 != apt-get ]] || { echo "$2" && return; }
  local column=2
  [[ $1 == dnf ]] || column=3
  awk -v name="$2" -v column=$column '$1 == name && $column != "-" { print $column }' <<END
g++ gcc-c++ libomp
cmake cmake cmake
ninja-build ninja-build ninja
pkg-config pkgconf-pkg-config pkgconf
libhwy-dev highway-devel highway
libeigen3-dev eigen3-devel eigen
libfmt-dev fmt-devel fmt
libopenblas-openmp-dev openblas-devel openblas
nlohmann-json3-dev json-devel nlohmann-json
zlib1g-dev zlib-devel -
libcsv-dev libcsv-devel libcsv
libutf8proc-dev utf8proc-devel utf8proc
libcli11-dev cli11-devel cli11
doctest-dev doctest-devel doctest
libonnx-dev onnx-devel -
libprotobuf-dev protobuf-devel protobuf
protobuf-compiler protobuf-compiler -
libopenmpi-dev openmpi-devel open-mpi
gcc-arm-none-eabi arm-none-eabi-gcc-cs -
libnewlib-arm-none-eabi arm-none-eabi-newlib -
qemu-system-arm qemu-system-arm qemu
python3 python3 -
END
}

# Prints apt-get, dnf or brew. With SPOOL_NO_INSTALL set, as environment.yml does, it prints nothing.
package_manager() {
  local manager
  [[ -z ${SPOOL_NO_INSTALL:-} ]] || return 0
  for manager in apt-get dnf brew; do
    if command -v $manager >/dev/null; then echo $manager && return; fi
  done
}

is_installed() {
  case $1 in
    apt-get) [[ $(dpkg-query -W -f '${db:Status-Status}' "$2" 2>/dev/null) == installed* ]] ;;
    dnf) rpm -q --whatprovides "$2" &>/dev/null ;;
    brew) [[ -d $(brew --prefix)/opt/$2 ]] ;;
  esac
}

# Installs those of the packages, by Debian's names, that are missing.
wanted_packages=()
install_packages() {
  local manager package name missing=() as_root=()
  manager=$(package_manager)
  for package in "$@"; do
    name=${manager:+$(name_for "$manager" "$package")}
    if [[ -z $name ]]; then
      wanted_packages+=("$package")
    elif ! is_installed "$manager" "$name"; then
      missing+=("$name")
    fi
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  if [[ $manager != brew ]] && ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo here; as root, run: $manager install ${missing[*]}"
    as_root=(sudo)
  fi
  case $manager in
    apt-get)
      local apt=(${as_root[@]+"${as_root[@]}"} env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
      # One unreachable source fails the update, though the others may hold all that we need.
      "${apt[@]}" update >&2 || true
      "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
      ;;
    dnf) ${as_root[@]+"${as_root[@]}"} dnf install -qy --setopt=strict=0 "${missing[@]}" >&2 ;;
    brew) brew install "${missing[@]}" >&2 ;;
  esac || fail "could not install ${missing[*]}"
}

# After a failure, names what the job needs and we did not install.
list_wanted_packages() {
  ((${#wanted_packages[@]})) || return 0
  echo "This needs the following, as Debian names them (see docs/reference/build_options.md):" >&2
  printf '  %s\n' "${wanted_packages[@]}" >&2
}

fail() {
  echo "error: $*" >&2
  exit 1
}
