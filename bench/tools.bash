# shellcheck shell=bash
# One function for each kind of program that a figure comes from. Each prints one number.
# $build is the build folder.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/pair.bash"
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/hosts.bash"

verbena=${build:?}/bin/verbena
under_verbena=("$verbena" run --fabric "bench-$$" --)
mapfile -t cpus < <(usable_cpus)

# pin SERVER_CPU CLIENT_CPU COMMAND...: how the next pair runs. The CPUs are indices into $cpus.
pin() {
	server_prefix=(taskset -c "${cpus[$1]}" "${@:3}")
	client_prefix=(taskset -c "${cpus[$2]}" "${@:3}")
}

# on_soft_roce COMMAND...: one of the functions here, on the kernel's device instead of Verbena.
on_soft_roce() {
	local under_verbena=()
	"$@"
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

# pin_to_hosts MTU COMMAND...: the next pair runs on two hosts. The caller has its own $server_address and
# $server_network.
pin_to_hosts() {
	{ ((${#on_client[@]})) || make_hosts; } && set_mtu "$1" || return
	aim_at_server
	server_prefix=(taskset -c "${cpus[0]}" "${on_server[@]}" "${@:2}")
	client_prefix=(taskset -c "${cpus[1]}" "${on_client[@]}" "${@:2}")
}

# between_hosts MTU LOSS latency|bandwidth PROGRAM OPTION...: perftest over the wire.
between_hosts() {
	local server_address server_network
	pin_to_hosts "$1" "$verbena" run --netdev eth0 -o "fault.loss=$2" -- && perftest_figure "${@:3}"
}

# tcp_between_hosts MTU: one stream.
tcp_between_hosts() {
	local server_address server_network port=5201
	pin_to_hosts "$1" || return
	start_server iperf3 --server --one-off
	await_listener "$port" && run_client iperf3 --client "$server_address" --time 2 --format M && finish_server ||
		give_up iperf3 || return
	awk '/receiver/ { print $(NF - 2) }' "$scratch/client.log"
}

# pingpong SERVER_CPU CLIENT_CPU OPTION...: a round trip.
pingpong() {
	pin "$1" "$2" "${under_verbena[@]}"
	run_pair ibv_rc_pingpong -g 0 "${@:3}" && awk '/usec\/iter/ { print $(NF - 1) }' "$scratch/client.log"
}

# The last line has the mean over the whole run in the last column of each of its three groups.
ucx_figure() {
	local -A field=([latency]=4 [bandwidth]=6 [message_rate]=8) scale=([message_rate]=1e-6)
	run_pair ucx_perftest -f "${@:2}" &&
		awk -v field="${field[$1]}" -v scale="${scale[$1]-1}" \
			'NF == 8 && $1 ~ /^[0-9]+$/ { value = $field * scale } END { print value }' "$scratch/client.log"
}

# ucx latency|message_rate|bandwidth OPTION...: over UCX's own shared memory, without Verbena.
ucx() {
	pin 0 1 env UCX_TLS=sm,self
	ucx_figure "$@"
}

ucx_on_device() {
	pin 0 1 env UCX_TLS=rc_verbs,ud_verbs "${under_verbena[@]}"
	ucx_figure "$@"
}

# libfabric OPTION...: half a round trip of fi_pingpong.
libfabric() {
	local port
	port=$(free_port)
	pin 0 1 "${under_verbena[@]}"
	start_server fi_pingpong "$@" -B "$port"
	if await_listener "$port" && run_client fi_pingpong "$@" -P "$port" 127.0.0.1 && finish_server; then
		awk 'END { print $(NF - 1) }' "$scratch/client.log"
	else
		give_up fi_pingpong "$@"
	fi
}

# mpi_latency MPIRUN_OPTION...: half a round trip of 8 bytes. NetPIPE prints seconds too coarsely, so this is
# worked out from its rate, whose unit is 2^20 bits a second.
mpi_latency() {
	client_prefix=("${under_verbena[@]}")
	: >"$scratch/server.log"
	run_client mpirun --allow-run-as-root --use-hwthread-cpus -np 2 "$@" \
		NPopenmpi -l 8 -u 8 -p 0 -n 100000 -o "$scratch/netpipe" || give_up mpirun "$@" || return
	awk '{ print $1 * 8 / $2 / 1.048576 }' "$scratch/netpipe"
}

# cm_connection_rate CONNECTIONS: thousands a second, over every step from creating the ids to connecting them.
cm_connection_rate() {
	server_prefix=("${under_verbena[@]}")
	client_prefix=("${under_verbena[@]}")
	start_server cmtime -p 7471
	await_server cm_listens "$verbena" 7471 && run_client cmtime -p 7471 -s 127.0.0.1 -c "$1" || give_up cmtime || return
	stop_server
	awk -F: -v count="$1" '/^(create|resolve|connect)[a-z ]*:/ { ms += $2 } END { print count / ms }' "$scratch/client.log"
}

# own PROGRAM FIGURE: one of the programs in this folder. Those with two sides pin them.
own() {
	timeout --foreground "$time_limit" "${under_verbena[@]}" "$build/bench/$1" "$2" | awk '{ print $2 }'
}

# wall_time COMMAND...: milliseconds.
wall_time() {
	local start=${EPOCHREALTIME/./}
	"$@" >/dev/null && echo "$((${EPOCHREALTIME/./} - start))e-3"
}

# start_up COMMAND...: on a new fabric, so that the daemon has to start.
start_up() {
	wall_time "$verbena" run --fabric "bench-$$-${EPOCHREALTIME/./}" -- "$@"
}
