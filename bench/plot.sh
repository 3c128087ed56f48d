#!/bin/bash
# Usage: plot.sh FOLDER
# Draws the group `sizes` of FOLDER/results.tsv as latency.svg and bandwidth.svg, and names the steepest fall in
# bandwidth from one size to the next.
set -euo pipefail
export LC_ALL=C

script=$(realpath "$(dirname "$0")/plot.gnuplot")
cd "$1"

# Prints: SIZE SEND WRITE READ UCX
by_size() {
	awk -F '\t' -v kind="$1" '$1 == "sizes" && split($2, name, "-") && name[2] == kind {
		value[name[1]] = $4
		if (name[1] == "read")
			print name[3], value["send"], value["write"], value["read"], $7
	}' results.tsv
}

# draw KIND AXIS_LABEL DIVISOR
draw() {
	by_size "$1" >"$1.dat"
	LC_ALL=C.UTF-8 gnuplot -c "$script" "$@"
}

steepest_fall() {
	awk -v name="$1" -v column="$2" '
		before > 0 && (!step || $column / before < worst) { worst = $column / before; step = size " to " $1 }
		{ before = $column + 0; size = $1 }
		END { printf "- %s: %.2fx from %s\n", name, worst, step }' bandwidth.dat
}

draw latency 'Latency (µs)' 1
draw bandwidth 'Bandwidth (GiB/s)' 1024
{
	steepest_fall send 2
	steepest_fall write 3
	steepest_fall read 4
	steepest_fall UCX 5
} >falls
printf '\nThe worst step in bandwidth between neighbouring sizes:\n%s\n' "$(<falls)"
echo "Plots: $PWD/latency.svg and bandwidth.svg"
