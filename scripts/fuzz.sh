#!/usr/bin/env bash
# Usage: scripts/fuzz.sh DURATION
#
# Runs every fuzz target in turn, since `go test -fuzz` takes only one. Left alone, Go would
# spend up to a minute on shrinking each new input.
set -euo pipefail

grep -r --include '*_test.go' -oE '^func Fuzz[[:alnum:]_]+' cmd internal | while IFS=': ' read -r file _ target; do
  echo "$target in ${file%/*}"
  go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" -fuzzminimizetime 20x "./${file%/*}"
done
