#!/bin/bash
# Usage: sample.sh BUILD REPEATS FIGURE...
# Prints "FIGURE VALUE" for each sample, or "FIGURE -" for a figure that fails, which is not tried again.
# Every repeat measures all figures in turn, so that a noisy spell hits a figure and its peer alike.
set -uo pipefail
export LC_ALL=C

build=$1
repeats=$2
shift 2
source "$(dirname "$0")/tools.bash"
source "$(dirname "$0")/rows.bash"

declare -A has_failed
for ((repeat = 1; repeat <= repeats; repeat++)); do
	echo "Measuring $# figures, repeat $repeat of $repeats" >&2
	for name; do
		[[ ${has_failed[$name]-} ]] && continue
		if eval "${command_of[$name]}" >"$scratch/sample" && value=$(grep -Ex '[0-9][0-9.e+-]*' "$scratch/sample"); then
			echo "$name $value"
		else
			echo "bench: could not measure $name" >&2
			echo "$name -"
			has_failed[$name]=1
		fi
	done
done
