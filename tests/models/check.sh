#!/bin/bash
# Usage: check.sh MODEL.pml
# Searches every state of the model, and expects no error. Then does the same with each of its NO_* switches,
# which takes out one step of the protocol, and expects an assertion to fail.
set -euo pipefail
shopt -s inherit_errexit

model=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# A thread that sleeps or is stopped for ever is no error in itself (-E): each model says what must hold then.
search() {
	spin "$@" -a "$model" >&2
	cc -w -DSAFETY -DNOREDUCE -DNOFAIR -o pan pan.c
	./pan -E -n -m100000 -w22
}

fail() {
	printf '%s\n%s\n' "$report" "$1"
	exit 1
}

report=$(search)
[[ $report == *"errors: 0"* && $report != *"too small"* && $report != *"not completed"* ]] ||
	fail "$1 does not hold"
echo "holds in $(awk '/states, stored/ { print $1 }' <<<"$report") states"

for switch in $(cpp -P -dU "$model" | awk '$1 == "#undef" && $2 ~ /^NO_/ && !seen[$2]++ { print $2 }'); do
	report=$(search "-D$switch")
	[[ $report == *"assertion violated"* ]] || fail "$1 notices nothing with $switch"
	echo "fails with $switch"
done
