#!/bin/bash
# Usage: test.sh BUILD SANITIZED_BUILD
# Runs every test of the first build and the C tests of the second, and ends with the totals.
set -uo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
status=0

run_ctest() {
	local build=$1
	shift
	(cd "$build" && ctest --output-on-failure --no-tests=error -j "$(nproc)" "$@") | tee -a "$log" || status=1
}

count_results() {
	grep -cE "^ *[0-9]+/[0-9]+ Test +#[0-9]+: .*$1" "$log"
}

run_ctest "$1"
printf '\nThe C tests again, under AddressSanitizer and UndefinedBehaviorSanitizer:\n'
UBSAN_OPTIONS=print_stacktrace=1 run_ctest "$2" --label-exclude 'programs|models|wire'

passed=$(count_results ' Passed ')
skipped=$(count_results 'Skipped ')
failed=$(($(count_results '') - passed - skipped))
printf '\n%d passed, %d failed' "$passed" "$failed"
((skipped == 0)) || printf ', %d skipped' "$skipped"
echo
exit "$status"
