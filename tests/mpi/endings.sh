#!/bin/bash
# endings.sh MPIRUN JOB HOST: a job that loses a rank ends promptly and not with 0, and resumes on other ranks.
set -u
mpirun=$1 job=$2 host=$3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# expect good|bad TEXT COMMAND...
expect() {
  local wanted=$1 text=$2 status=0 ending=bad
  shift 2
  timeout 30 "$@" >"$folder/log" 2>&1 || status=$?
  ((status == 0)) && ending=good
  ((status == 124)) && ending=hanging
  [[ $ending == "$wanted" ]] && grep -q "$text" "$folder/log" && return
  cat "$folder/log"
  echo "$*: wanted a $wanted ending with \"$text\", got status $status"
  exit 1
}

expect bad "own error" "$mpirun" -n 2 "$job" "$folder/a" throw
expect good "in epoch 1" "$mpirun" -n 3 "$job" "$folder/a" live
expect bad "in epoch 0" "$mpirun" -n 3 "$job" "$folder/b" kill
expect good "in epoch 1" "$job" "$folder/b" live
expect bad "rank 1 has ended" "$mpirun" -n 2 "$job" "$folder/c" leave
# As on two machines that do not share the checkpoint's folder.
expect bad "same checkpoint" "$mpirun" -n 1 "$job" "$folder/c" live : -n 1 "$job" "$folder/none" live

expect good "the sum is 2" "$mpirun" -n 2 "$host" stay
expect good "rank 1 has ended" "$mpirun" -n 2 "$host" leave
expect good "ended its program before" "$mpirun" -n 3 "$host" leave_first
expect good "rank 1 of 2" "$mpirun" -n 2 "$host" one_asks
expect good "ended by its starter" "$mpirun" -n 2 "$host" worker
