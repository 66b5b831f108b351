#!/usr/bin/env bash
# Uses the tabular example as a person would: tabular.sh PROGRAM
set -Eeuo pipefail
tabular=$(realpath "$1")
kept=$(realpath "$(dirname "$0")/kept")
tables=$(realpath "$(dirname "$0")/tables")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "line $LINENO failed, after:"; cat log' ERR
cd "$scratch"
run() { "$tabular" --threads 1 "$@" >log 2>&1; }
predictions() { cut -d, -f2 tabular-out/predictions.csv | paste -sd' '; }

# A classifier, whose third class and file name must stay text.
cp "$kept/birds.csv" '<b>&.csv'
run '<b>&.csv' --target KIND
grep -q 'held-out accuracy: 1.000 on 12 rows (baseline, the most common class: 0.333)' log
grep -qF '>&#60;b&#62;&#38;.csv<' tabular-out/history.svg
printf 'Home;Weight;Wing\nlake;200;20,5\ncoast;;35\nhill;500;49\n' >new.csv
run --predict new.csv
[[ $(predictions) == "prediction tern gull '=1+1" ]]

# A model of version 1, with its encoding, stays usable.
cp "$kept/tabular_v1.safetensors" tabular-out/model.safetensors
run --predict new.csv
[[ $(predictions) == "prediction tern gull '=1+1" ]]

# So does a run that such a version stopped, though it took the row numbers for a feature.
cp "$kept/tabular_checkpoint_v1.safetensors" tabular-out/checkpoint.safetensors
run "$tables/sorted_with_RowNumber.csv" --target kind --hidden 4 --epochs 3 --resume
grep -q 'rows of 2 features' log

# A regressor, which predicts in the target's own unit. Seven validation rows are too few to stop it early.
run "$kept/birds.csv" --target weight --patience 200
grep -q 'held-out RMSE .* R2 0\.9' log
printf 'wing,home,kind\n20,lake,tern\n' >new.csv
run --predict new.csv
[[ $(predictions) =~ ^prediction\ (18|19|20|21)[0-9] ]]

# A column that numbers the rows would give away a sorted target, and a new file need not have it.
{
  echo PassengerId,home,kind
  for row in {1..40}; do echo "$row,lake,$((row > 20))"; done
} >sorted.csv
run sorted.csv --target kind --epochs 20
grep -q 'left out "PassengerId"' log
grep -q 'held-out accuracy: 0.500' log
printf 'home\nlake\n' >new.csv
run --predict new.csv

for file in sorted_with_RowNumber.csv sorted_with_row_numbers.data; do
  run "$tables/$file" --target -1 --epochs 1
  grep -q 'left out .*, which seems to number the rows' log
  grep -q 'rows of 1 features' log
done
run "$tables/sorted_with_RowNumber.csv" --target kind --epochs 1 --keep rownumber
grep -q 'rows of 2 features' log

# Dates are used, codes are not, and spaces cut a table.
run "$tables/dates.csv" --target sold
grep -q 'held-out RMSE .* R2 0\.[89]' log
run "$tables/ticket.csv" --target lived --epochs 1
grep -q 'left out "ticket": it holds codes' log
run "$tables/spaces.data" --target 3 --epochs 1
grep -q '12 rows of 2 features' log

# The model keeps the decimal mark.
run "$tables/german_train.tsv" --target price
printf 'mass\tprice\n3.500\t\n3500\t\n' >new.tsv
run --predict new.tsv
read -r _ with_mark without <<<"$(predictions)"
[[ $with_mark == "$without" ]]

# Many rare categories do not drown out the one column that matters.
{
  echo day,shop,size,kind
  for row in {1..200}; do echo "d$((row % 97)),s$((row % 89)),$((row * 37 % 100)),$((row * 37 % 100 > 49))"; done
} >rare.csv
run rare.csv --target kind
grep -qE 'held-out accuracy: (0\.9|1)' log

# LIBSVM, whose labels come back as they were written.
for row in {1..20}; do printf -- '-1 1:%d\n+1 2:%d\n' $((row + 20)) $((row + 20)); done >train.svm
run train.svm
printf '0 2:30 9:1\n0 1:30\n' >new.svm
run --predict new.svm
[[ $(predictions) == "prediction 1 -1" ]]
grep -q '2 of 2 rows are not scored: .* such as 0; it knows -1, 1' log

# Ctrl-C, and then the bytes of an unbroken run.
long=("$kept/birds.csv" --target kind --patience 1000000)
"$tabular" --threads 1 "${long[@]}" --epochs 1000000 --out broken >log 2>&1 &
until [[ -e broken/history.csv ]]; do
  kill -0 $!
  sleep 0.01
done
kill -INT $!
status=0
wait $! || status=$?
[[ $status == 130 ]]
epochs=$(($(wc -l <broken/history.csv) + 5))
run "${long[@]}" --epochs "$epochs" --out broken --resume --lr 0.5 || true
grep -q 'is from another run' log
run "${long[@]}" --epochs "$epochs" --out broken --resume
run "${long[@]}" --epochs "$epochs" --out unbroken
for file in model.safetensors checkpoint.safetensors history.csv; do cmp broken/$file unbroken/$file; done
