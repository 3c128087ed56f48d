# Lays out the output of compare.awk for a terminal.

BEGIN {
	FS = "\t"
	layout = "%-24s %-5s %8s %6s  %-20s %8s %6s %8s  %-14s %s\n"
}

$1 != group {
	group = $1
	printf "\n" layout, toupper(group), "UNIT", "VERBENA", "SPREAD", "PEER", "VALUE", "SPREAD", "RATIO", "TARGET",
		"VERDICT"
}

{
	printf layout, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11
	targets += $10 != "-"
	met += $11 == "met"
}

END {
	printf "\n%d of %d targets met. SPREAD is the range of the samples, as a share of their median.\n", met, targets
}
