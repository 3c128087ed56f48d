# Lays out the results. Each line of input is:
#   ROW UNIT VALUE SPREAD PEER PEER_VALUE PEER_SPREAD at-most|at-least FACTOR [PLUS]
# with "-" for a peer that the row lacks, or a value that could not be measured.

function shown(value) {
	if (value == "-")
		return value
	return sprintf(value < 10 ? "%.3f" : value < 1000 ? "%.1f" : "%.0f", value)
}

BEGIN {
	layout = "%-19s %-5s %8s %6s  %-15s %8s %6s  %6s  %-19s %s\n"
	printf layout, "ROW", "UNIT", "VERBENA", "SPREAD", "PEER", "VALUE", "SPREAD", "RATIO", "TARGET", "VERDICT"
}

{
	value = $3
	peer = $6
	has_peer = $5 != "-"
	measured = value != "-" && (!has_peer || peer != "-")
	bound = has_peer ? $9 * peer + $10 : $9
	met = measured && ($8 == "at-most" ? value <= bound : value >= bound)
	met_count += met

	target = ($8 == "at-most" ? "<= " : ">= ") $9 (has_peer ? "x" : " " $2) ($10 ? " + " $10 " " $2 : "")
	ratio = measured && has_peer && peer > 0 ? sprintf("%.2fx", value / peer) : "-"
	printf layout, $1, $2, shown(value), $4, $5, shown(peer), $7, ratio, target,
		met ? "met" : measured ? "MISSED" : "NOT MEASURED"
}

END {
	printf "\n%d of %d targets met. SPREAD is the range of the samples, as a share of their median.\n", met_count, NR
}
