# shellcheck shell=bash disable=SC2034 # run.sh and sample.sh read the tables
# Reads rows/*.bash. Each of those files is a group of rows, written with the four functions below.

declare -A unit_of command_of is_in_guest is_on_request
rows=() # GROUP NAME FIGURE PEER [TARGET]

# figure NAME UNIT COMMAND...: the command, a function of tools.bash, prints one number.
figure() {
	unit_of[$1]=$2
	command_of[$1]=$(printf '%q ' "${@:3}")
}

# row NAME FIGURE PEER [at-most|at-least FACTOR [PLUS]]
# The target is FACTOR * PEER + PLUS, or FACTOR if PEER is "-". The figures may be from any group.
row() {
	rows+=("$group $*")
}

# Leaves this group out of a plain `make bench`.
only_on_request() {
	is_on_request[$group]=1
}

# in_guest FIGURE...: these are measured in the emulated guest that has Soft-RoCE.
in_guest() {
	local name
	for name; do
		is_in_guest[$name]=1
	done
}

for file in "$(dirname "${BASH_SOURCE[0]}")"/rows/*.bash; do
	group=$(basename "$file" .bash)
	# shellcheck source=/dev/null
	source "$file"
done
