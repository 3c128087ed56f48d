#!/bin/bash
# Usage: [REPEATS=3] run.sh BUILD [all|GROUP|ROW_PATTERN]...
# Prints the chosen rows of rows/*.bash, each beside its peer and its target, and leaves them in BUILD/bench.
# Exits with 1 if a figure could not be measured; a missed target is a result, not an error.
set -uo pipefail
export LC_ALL=C

build=$(realpath "$1")
patterns=("${@:2}")
repeats=${REPEATS:-3}
cd "$(dirname "$0")/.." || exit
source bench/rows.bash

output=$build/bench
chosen_rows=()
host_figures=()
guest_figures=()

die() {
	echo "bench: $*" >&2
	exit 2
}

# matches PATTERN GROUP ROW
matches() {
	# shellcheck disable=SC2053 # it is a pattern
	[[ $1 == all || $2 == $1 || $3 == $1 ]]
}

# is_chosen GROUP ROW
is_chosen() {
	local pattern
	for pattern in "${patterns[@]}"; do
		matches "$pattern" "$1" "$2" && return
	done
	[[ ${#patterns[@]} == 0 && ! ${is_on_request[$1]-} ]]
}

check_pattern() {
	local group name
	while read -r group name _; do
		matches "$1" "$group" "$name" && return
	done < <(printf '%s\n' "${rows[@]}")
	die "no row matches '$1'; the groups in bench/rows are $(basename -s .bash bench/rows/* | xargs)"
}

need() {
	[[ $1 == - || " ${host_figures[*]} ${guest_figures[*]} " == *" $1 "* ]] && return
	[[ ${command_of[$1]-} ]] || die "a row uses the figure $1, which no group defines"
	if [[ ${is_in_guest[$1]-} ]]; then guest_figures+=("$1"); else host_figures+=("$1"); fi
}

choose_rows() {
	local group name figure peer target
	while read -r group name figure peer target; do
		is_chosen "$group" "$name" || continue
		need "$figure"
		need "$peer"
		chosen_rows+=("$group $name ${unit_of[$figure]} $figure $peer $target")
	done < <(printf '%s\n' "${rows[@]}")
}

take_samples() {
	if ((${#host_figures[@]})); then
		bench/sample.sh "$build" "$repeats" "${host_figures[@]}"
	fi
	if ((${#guest_figures[@]})); then
		scripts/install-packages.sh soft-roce >&2
		scripts/rxe-vm.sh -- bench/sample.sh "$build" "$repeats" "${guest_figures[@]}"
	fi
}

describe_machine() {
	echo "Measured on two CPUs of $(lscpu | sed -n 's/^Model name: *//p' | head -n 1)," \
		"Linux $(uname -r | cut -d- -f1), $(date -u +%F)."
}

(($(nproc) >= 2)) || die "two CPUs are needed"
[[ $repeats =~ ^[1-9][0-9]*$ ]] || die "REPEATS must be a positive number, not '$repeats'"
for pattern in "${patterns[@]}"; do
	check_pattern "$pattern"
done
choose_rows

take_samples | sort -k1,1 -k2,2g >"$output/samples"
printf '%s\n' "${chosen_rows[@]}" | awk -v samples="$output/samples" -f bench/compare.awk >"$output/results.tsv"
describe_machine >"$output/machine"
echo "Each figure is the median of its samples ($repeats)." >"$output/method"

echo
cat "$output"/{machine,method}
awk -f bench/report.awk "$output/results.tsv"
if is_chosen sizes ''; then
	bench/plot.sh "$output"
elif ((${#patterns[@]} == 0)); then
	echo "ROWS=all adds the slower groups: ${!is_on_request[*]}."
fi
! grep -q 'NOT MEASURED' "$output/results.tsv"
