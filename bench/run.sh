#!/bin/bash
# Usage: [REPEATS=5] run.sh BUILD [ROW_PATTERN]...
# Prints the rows of rows.bash, or those that match, each beside its peer and its target.
# Every repeat measures all figures in turn, so that a noisy spell hits a figure and its peer alike.
# Exits with 1 if a figure could not be measured; a missed target is a result, not an error.
set -uo pipefail
export LC_ALL=C

build=$1
patterns=("${@:2}")
repeats=${REPEATS:-5}
source "$(dirname "$0")/tools.bash"

declare -A unit_of command_of
row_names=()
rows=()
figures=() # those that the chosen rows need, in the order of first use

die() {
	echo "bench: $*" >&2
	exit 2
}

figure() {
	unit_of[$1]=$2
	command_of[$1]=${*:3}
}

is_chosen() {
	local pattern
	for pattern in "${patterns[@]:-*}"; do
		# shellcheck disable=SC2053 # it is a pattern
		[[ $1 == $pattern ]] && return
	done
	return 1
}

row() {
	local name
	row_names+=("$1")
	is_chosen "$1" || return 0
	rows+=("$*")
	for name in "$2" "$3"; do
		[[ $name == - || " ${figures[*]} " == *" $name "* ]] || figures+=("$name")
	done
}

# Adds one sample to the figure's file. A figure that fails is not tried again.
sample() {
	local words
	[[ -e $scratch/$1.failed ]] && return
	read -ra words <<<"${command_of[$1]}"
	if "${words[@]}" >"$scratch/sample" && grep -E '^[0-9][0-9.e+-]*$' "$scratch/sample" >>"$scratch/$1.samples"; then
		return
	fi
	echo "bench: could not measure $1" >&2
	touch "$scratch/$1.failed"
}

# Prints the median, and the range as a percentage of it; or "- -".
summarise() {
	if [[ $1 == - || -e $scratch/$1.failed ]]; then
		echo - -
		return
	fi
	sort -g "$scratch/$1.samples" | awk '{ sample[NR] = $1 } END {
		median = (sample[int((NR + 1) / 2)] + sample[int(NR / 2) + 1]) / 2
		printf "%.9f %.0f%%\n", median, median ? 100 * (sample[NR] - sample[1]) / median : 0
	}'
}

report() {
	local words
	for words in "${rows[@]}"; do
		read -ra words <<<"$words"
		echo "${words[0]} ${unit_of[${words[1]}]} $(summarise "${words[1]}")" \
			"${words[2]} $(summarise "${words[2]}") ${words[*]:3}"
	done | awk -f "$(dirname "$0")/report.awk"
}

source "$(dirname "$0")/rows.bash"
((${#rows[@]})) || die "no row matches; the rows are ${row_names[*]}"
((${#cpus[@]} >= 2)) || die "two CPUs are needed"
[[ $repeats =~ ^[1-9][0-9]*$ ]] || die "REPEATS must be a positive number, not '$repeats'"

for ((repeat = 1; repeat <= repeats; repeat++)); do
	echo "Repeat $repeat of $repeats" >&2
	for name in "${figures[@]}"; do
		sample "$name"
	done
done

printf '\nMedians of %d on CPUs %s and %s of %s, Linux %s\n\n' "$repeats" "${cpus[0]}" "${cpus[1]}" \
	"$(lscpu | sed -n 's/^Model name: *//p' | head -n 1)" "$(uname -r)"
report
! compgen -G "$scratch/*.failed" >/dev/null
