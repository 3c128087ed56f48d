#!/bin/bash
# Usage: [REPEATS=3] pages.sh BUILD
# Prints the table of docs/memory.md: table memory, registration time and bandwidth for each page size of an MR.
set -uo pipefail
export LC_ALL=C

build=$(realpath "$1")
source "$(dirname "$0")/tools.bash"
export VERBENA_BIN=$verbena

# median FORMAT COMMAND...
median() {
	local repeats=${REPEATS:-3} i
	for ((i = 0; i < repeats; i++)); do
		"${@:2}"
	done | sort -g | awk -v format="$1" -v middle=$((repeats / 2 + 1)) 'NR == middle { printf format, $1 }'
}

bandwidth() {
	VERBENA_MR_HUGEPAGES=$1 median %.0f perftest bandwidth ib_write_bw -s 8388608 -n 300
}

echo "| MR page | Tables (bytes) | Registration (ms) | Bandwidth (MiB/s) | The same without huge pages |"
echo '|---|--:|--:|--:|--:|'
export VERBENA_MR_LARGEPAGE=off VERBENA_MR_HUGEPAGES=off
for page in 4K 64K 1M 16M; do
	export VERBENA_PBL_PAGE=$page
	echo "| $page | $(median %.0f own costs tables_1g) | $(median %.3f own costs register_1g) |" \
		"$(bandwidth on) | $(bandwidth off) |"
done
