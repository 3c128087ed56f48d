# shellcheck shell=bash
# Runs a server and its client on this host. The demo, the tests of real programs and the benchmarks source it.
# Their output goes to $scratch/server.log and $scratch/client.log; $scratch is removed at exit.

scratch=$(mktemp -d)
time_limit=60 # seconds, for each process
server_pid=
server_prefix=() # commands to run each side under, such as `taskset` or `verbena run`
client_prefix=()
server_address=127.0.0.1
server_network=/proc/net

clean_up() {
	stop_server
	rm -rf "$scratch"
}
trap clean_up EXIT

# tcp_port_in STATE PORT: whether a TCP socket on that port is in a state that matches, as /proc writes it.
tcp_port_in() {
	grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$2") [0-9A-F:]+ $1 " "$server_network"/tcp{,6}
}

# Prints an unused port from below the range that the kernel hands out.
free_port() {
	local port
	while port=$((20000 + RANDOM % 12000)) && tcp_port_in .. "$port"; do :; done
	echo "$port"
}

start_server() {
	timeout --kill-after=5 "$time_limit" "${server_prefix[@]}" "$@" >"$scratch/server.log" 2>&1 &
	server_pid=$!
}

# await_server COMMAND...: waits until the command succeeds. Fails if the server ends first.
await_server() {
	until "$@"; do
		kill -0 "$server_pid" 2>/dev/null || return 1
		sleep 0.02
	done
}

await_listener() {
	await_server tcp_port_in 0A "$1"
}

# cm_listens VERBENA PORT: whether an rdma_cm_id listens on that port, on the server's fabric.
cm_listens() {
	grep -qE "\"port\": *$2\b" < <("${server_prefix[@]}" "$1" status --json)
}

run_client() {
	timeout --foreground --kill-after=5 "$time_limit" "${client_prefix[@]}" "$@" >"$scratch/client.log" 2>&1
}

# Waits for the server to end, and returns its status.
finish_server() {
	local pid=$server_pid
	server_pid=
	wait "$pid"
}

stop_server() {
	[[ $server_pid ]] || return 0
	kill "$server_pid" 2>/dev/null || true
	finish_server 2>/dev/null || true
}

show_logs() {
	local side
	for side in server client; do
		[[ -s $scratch/$side.log ]] || continue
		echo "--- $side"
		tail -n 40 "$scratch/$side.log"
	done
}

# give_up COMMAND...: ends a pair that has failed, and shows why.
give_up() {
	stop_server
	echo "failed: $*" >&2
	show_logs >&2
	return 1
}

# run_pair COMMAND...: both sides of a program that takes `-p PORT` and, as a client, its server's address.
# In the arguments, @SIDE@ becomes "server" or "client". Shows the logs on stderr if either side fails.
run_pair() {
	local port
	port=$(free_port)
	: >"$scratch/client.log"
	start_server "${@//@SIDE@/server}" -p "$port"
	if await_listener "$port" && run_client "${@//@SIDE@/client}" -p "$port" "$server_address" && finish_server; then
		return 0
	fi
	give_up "$@"
}

# perftest_figure latency|message_rate|bandwidth COMMAND...: prints microseconds, millions a second or MiB/s.
perftest_figure() {
	local figure=$1
	shift
	run_pair "$@" --CPU-freq --output="$figure" || return
	awk 'NF == 1 && $1 ~ /^[0-9.]+$/ { print $1; found = 1 } END { exit !found }' "$scratch/client.log"
}

# Prints the CPUs that this process may run on, one a line.
usable_cpus() {
	local range
	sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status | tr , '\n' | while read -r range; do
		seq "${range%-*}" "${range#*-}"
	done
}
