# shellcheck shell=bash
# Shared by the tests between two hosts. The server's host is the first.
source "$(dirname "${BASH_SOURCE[0]}")/lib.bash"
# shellcheck source=../../scripts/hosts.bash
source "$tests_dir/../scripts/hosts.bash"
require ip unshare nsenter jq

make_hosts || skip 'network namespaces are not allowed'
aim_at_server
port=18600 # of the CM
time_limit=60

# settings OPTION...: for both hosts, from now on.
settings() {
	server_prefix=("${on_server[@]}" "$VERBENA_BIN" run --netdev eth0 "$@" --)
	client_prefix=("${on_client[@]}" "$VERBENA_BIN" run --netdev eth0 "$@" --)
}
settings -o wire.gso=on

# both WAIT -- SERVER... -- CLIENT...: once the function WAIT succeeds the client starts. Both succeed.
both() {
	local wait=$1 server=()
	shift 2
	while [[ $1 != -- ]]; do server+=("$1") && shift; done
	: >client.log
	start_server "${server[@]}"
	await_server "$wait" && run_client "${@:2}" && finish_server && return
	give_up "${server[@]}"
}

listening() {
	cm_listens "$VERBENA_BIN" "$port"
}

# rping_at ADDRESS COUNT: it checks every byte.
rping_at() {
	local common=(-a "$1" -p "$port" -C "$2" -S 5000 -V)
	both listening -- rping -s "${common[@]}" -- rping -c "${common[@]}" && unexplained server.log client.log
}

perftest() {
	pair "$1" --CPU-freq --iters 100 "${@:2}" && has client.log '^ *[0-9]+ +[0-9]+ +[0-9.]+ +[0-9.]+\s'
}

ucx() {
	UCX_TLS=rc_verbs,ud_verbs pair ucx_perftest -w 0 "$@" && ! grep -E 'UCX +(WARN|ERROR)' server.log client.log
}

datagrams_at_server() {
	awk '$1 == "Udp:" { count = $2 } END { print count }' "$server_network/snmp"
}

# Open MPI starts the other host's ranks through a stand-in for ssh.
mpi_on_two_hosts() {
	local before
	before=$(datagrams_at_server)
	printf '#!/bin/sh\nshift\nexec nsenter --net --target %s sh -c "$*"\n' "${on_server[-1]}" >remote-shell
	chmod +x remote-shell
	prints '^4 ranks agree' mpirun --allow-run-as-root --oversubscribe --bind-to none \
		--host "$client_ipv4:2,$server_ipv4:2" --mca plm_rsh_agent "$PWD/remote-shell" --mca btl self \
		--mca rtc ^hwloc --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
		-x UCX_TLS=rc_verbs,ud_verbs,self -np 4 "$VERBENA_BIN" run --netdev eth0 "$VERBENA_FIXTURES/collectives" &&
		(($(datagrams_at_server) > before + 100))
}
