#!/bin/bash
# Usage: publish.sh BUILD [GROUP]...
# Measures the groups, or all of them, and puts the results into docs/performance.md, each between its
# `<!-- figures: NAME -->` and `<!-- end -->`.
# A group with a figure that could not be measured keeps its old table.
set -euo pipefail

build=$(realpath "$1")
groups=("${@:2}")
cd "$(dirname "$0")/.."
output=$build/bench
page=docs/performance.md

# replace NAME: with standard input.
replace() {
	local start="/^<!-- figures: $1 -->\$/"
	cat >"$output/block"
	sed -i -e "$start,/^<!-- end -->\$/{//!d}" -e "${start}r $output/block" "$page"
}

# Of the sizes, those without a target appear only in the plots.
table_of() {
	printf '\n| Row | Unit | Verbena | Spread | Peer | Its figure | Ratio | Target | Verdict |\n'
	printf '|---|---|--:|--:|---|--:|--:|---|---|\n'
	awk -F '\t' -v OFS=' | ' -v group="$1" '$1 == group && (group != "sizes" || $10 != "-") {
		sub(/<=/, "≤", $10)
		sub(/>=/, "≥", $10)
		print "| " $2, $3, $4, $5, $6, $7, $9, $10, $11 " |"
	}' "$output/results.tsv"
	printf '\n%s\n\n' "$(<"$output/method")"
}

publish() {
	replace machine <"$output/machine"
	table_of "$1" | replace "$1"
	if [[ $1 == sizes ]]; then
		replace falls <"$output/falls"
		install -D -m 644 -t docs/plots "$output"/{latency,bandwidth}.svg
	fi
}

((${#groups[@]})) || mapfile -t groups < <(basename -s .bash bench/rows/*.bash)
for group in "${groups[@]}"; do
	if ! grep -qxF "<!-- figures: $group -->" "$page"; then
		echo "bench: $page has no line '<!-- figures: $group -->'; only whole groups can be published" >&2
		exit 2
	fi
done

rm -f "$output/results.tsv"
bench/run.sh "$build" "${groups[@]}" || [[ -s $output/results.tsv ]]

incomplete=()
for group in "${groups[@]}"; do
	if grep -q "^$group"$'\t.*NOT MEASURED' "$output/results.tsv"; then
		incomplete+=("$group")
	else
		publish "$group"
	fi
done
if ((${#incomplete[@]})); then
	echo "bench: not published; try again with: make figures ROWS=\"${incomplete[*]}\"" >&2
	exit 1
fi
echo "Updated $page"
