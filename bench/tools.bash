# shellcheck shell=bash
# One function for each kind of program that a figure comes from. Each prints one number.
# $build is the build folder.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/pair.bash"

under_verbena=("${build:?}/bin/verbena" run --fabric "bench-$$" --)
mapfile -t cpus < <(usable_cpus)

# pin SERVER_CPU CLIENT_CPU COMMAND...: how the next pair runs. The CPUs are indices into $cpus.
pin() {
	server_prefix=(taskset -c "${cpus[$1]}" "${@:3}")
	client_prefix=(taskset -c "${cpus[$2]}" "${@:3}")
}

# perftest latency|message_rate|bandwidth PROGRAM OPTION...: a mean over the whole run.
perftest() {
	pin 0 1 "${under_verbena[@]}"
	perftest_figure "$@"
}

perftest_on_files() {
	truncate --size 1M "$scratch"/{server,client}.buffer
	perftest "$@" --mmap="$scratch/@SIDE@.buffer"
}

pingpong_on_one_core() {
	pin 0 0 "${under_verbena[@]}"
	run_pair ibv_rc_pingpong -g 0 "$@" && awk '/usec\/iter/ { print $(NF - 1) }' "$scratch/client.log"
}

# ucx latency|message_rate|bandwidth OPTION...: over UCX's own shared memory, without Verbena.
# The last line has the mean over the whole run in the last column of each of its three groups.
ucx() {
	local -A field=([latency]=4 [bandwidth]=6 [message_rate]=8) scale=([message_rate]=1e-6)
	pin 0 1 env UCX_TLS=sm,self
	run_pair ucx_perftest -f "${@:2}" &&
		awk -v field="${field[$1]}" -v scale="${scale[$1]-1}" \
			'NF == 8 && $1 ~ /^[0-9]+$/ { value = $field * scale } END { print value }' "$scratch/client.log"
}

# own PROGRAM FIGURE: one of the programs in this folder. Those with two sides pin them.
own() {
	timeout --foreground "$time_limit" "${under_verbena[@]}" "$build/bench/$1" "$2" | awk '{ print $2 }'
}
