# Judges each row by the samples. The file `samples` has "FIGURE VALUE" lines, in order of value.
# Input:  GROUP ROW UNIT FIGURE PEER [at-most|at-least FACTOR [PLUS]]
# Output: GROUP ROW UNIT VALUE SPREAD PEER PEER_VALUE PEER_SPREAD RATIO TARGET VERDICT, with tabs between

function is_measured(figure) {
	return count[figure] && !(figure in failed)
}

function median(figure) {
	return (sample[figure, int((count[figure] + 1) / 2)] + sample[figure, int(count[figure] / 2) + 1]) / 2
}

# The median, and the range of the samples as a share of it.
function summary(figure,    value, range) {
	if (!is_measured(figure))
		return "-" OFS "-"
	value = median(figure)
	range = sample[figure, count[figure]] - sample[figure, 1]
	return sprintf(value < 10 ? "%.3f" : value < 1000 ? "%.1f" : "%.0f", value) OFS \
		sprintf("%.0f%%", value ? 100 * range / value : 0)
}

BEGIN {
	OFS = "\t"
	while ((getline <samples) > 0) {
		if ($2 == "-")
			failed[$1]
		else
			sample[$1, ++count[$1]] = $2
	}
}

{
	has_peer = $5 != "-"
	measured = is_measured($4) && (!has_peer || is_measured($5))
	ratio = measured && has_peer && median($5) > 0 ? sprintf("%.2fx", median($4) / median($5)) : "-"
	target = verdict = "-"
	if (NF > 5) {
		bound = has_peer ? $7 * median($5) + $8 : $7
		target = ($6 == "at-most" ? "<= " : ">= ") $7 (has_peer ? "x" : " " $3) ($8 ? " + " $8 " " $3 : "")
		verdict = ($6 == "at-most" ? median($4) <= bound : median($4) >= bound) ? "met" : "MISSED"
	}
	print $1, $2, $3, summary($4), $5, summary($5), ratio, target, measured ? verdict : "NOT MEASURED"
}
