#!/bin/bash
# Fuzzes readers under ASan and UBSan: tests/fuzz/run.sh BUILD SECONDS [safetensors npy idx libsvm csv onnx]
# BUILD is a build folder that has libspool.a. Only the readers and the allocator are compiled again, by Clang.
# Corpus, logs and failing inputs go to BUILD/fuzz.
set -euo pipefail
build=$(realpath "${1:?give a build folder}")
seconds=${2:?give the seconds for each reader}
shift 2
[ $# -gt 0 ] || set -- safetensors npy idx libsvm csv onnx
cd "$(dirname "$0")/../.."

read -ra compiler <<<"${FUZZ_CXX:-clang++} -std=c++20 -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -DFMT_HEADER_ONLY"
compiler+=("-fsanitize=fuzzer,address,undefined" -fno-sanitize=vptr -fno-sanitize-recover=all -ffunction-sections)
compiler+=(-I. -I{core,ops,autograd,compiler,nn,io,onnx}/include -DONNX_ML=1 -DONNX_NAMESPACE=onnx -DSPOOL_SOURCE_DIR='"."')

declare -A compiled
for target in "$@"; do
  libraries=(-lfmt -lhwy -lz -lcsv -lutf8proc -lopenblas -l:libgomp.so.1)
  case $target in
    safetensors) sources=(io/src/{safetensors,json,stored_type}.cpp) ;;
    npy | idx) sources=(io/src/{"$target",stored_type}.cpp) ;;
    libsvm) sources=(io/src/{libsvm,text}.cpp) ;;
    csv) sources=(io/src/{csv/csv{,_{date,encoding,number,rows,screen,survey,table}},json,text}.cpp) ;;
    onnx) sources=(onnx/{messages,operators,recognise,src}/*.cpp) libraries+=(-lonnx_proto -lprotobuf) ;;
    *) echo "there is no reader named $target" >&2 && exit 1 ;;
  esac
  out=$build/fuzz/$target
  mkdir -p "$out/corpus"
  objects=()
  for source in "${sources[@]}" io/src/file.cpp core/src/block_cache.cpp tests/support/paths.cpp tests/fuzz/targets.cpp; do
    objects+=("$build/fuzz/${source//\//_}.o")
    [[ ${compiled[$source]:-} ]] || "${compiler[@]}" -c "$source" -o "${objects[-1]}"
    compiled[$source]=yes
  done
  # The linker picks the target, and drops the others with all that they would need.
  # A unity build brings a second allocator, and the first one wins.
  "${compiler[@]}" "${objects[@]}" "$build/libspool.a" "${libraries[@]}" \
    -fuse-ld=lld -Wl,--gc-sections,--allow-multiple-definition,--defsym=LLVMFuzzerTestOneInput="fuzz_$target" \
    -o "$out/fuzzer"
  "$out/fuzzer" "$out/corpus" "tests/fuzz/seeds/$target" -dict=tests/fuzz/words.dict -max_total_time="$seconds" \
    -max_len=2048 -timeout=300 -malloc_limit_mb=256 -artifact_prefix="$out/" 2>"$out/log" || { tail -40 "$out/log" && exit 1; }
  echo "$target: $(tail -1 "$out/log")"
done
