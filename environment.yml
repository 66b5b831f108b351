# Spool's dependencies and a current Clang, from conda-forge. It has no libcsv, which spool::io takes from the system.
#   conda env create -f environment.yml && conda activate spool && ./dev test
name: spool
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx
  - llvm-openmp
  - cmake
  - ninja
  - pkg-config
  - eigen
  - fmt
  - libhwy
  - openblas=*=openmp*
  - nlohmann_json
  - zlib
  - libutf8proc
  - cli11
  - doctest
variables:
  CC: clang
  CXX: clang++
  SPOOL_NO_INSTALL: "1"
