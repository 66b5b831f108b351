#!/usr/bin/env bash
# Uses the finetune example as a person would: finetune.sh PROGRAM
set -Eeuo pipefail
finetune=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "line $LINENO failed, after:"; cat log' ERR
cd "$scratch"
run() { "$finetune" --threads 1 "$@" >log 2>&1; }
refuses() { ! run "${@:2}" && grep -q "$1" log; }
thousandths() { sed -nE "s/^held-out accuracy $1: ([01])\.([0-9]+) .*/10#\1\2/p" log; }

run
(($(thousandths before) < 700 && $(thousandths after) > 850))

# The file that it wrote holds what was learned.
cd finetune-out
run tuned.onnx dark_stripes.safetensors --epochs 1 --freeze 0 --out again.onnx
(($(thousandths before) > 850))

# A table's rows become images.
table() { awk -v classes="$1" 'BEGIN { for (r = 0; r < 41; ++r) { for (c = 0; c < 144; ++c) printf "%f,", rand(); print r % classes } }'; }
table 4 >four.csv
table 5 >five.csv
run tuned.onnx four.csv --epochs 1 --out again.onnx
refuses 'labels are from 0 to 4' tuned.onnx five.csv
refuses 'name the data too' tuned.onnx
refuses 'no weight is left' tuned.onnx four.csv --freeze '*'
