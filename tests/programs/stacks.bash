# shellcheck shell=bash
# Shared by the tests of librdmacm's programs, and of the stacks on top of the device.
source "$(dirname "${BASH_SOURCE[0]}")/lib.bash"
require jq ibv_asyncwatch

# An open context keeps the daemon, and so its counters, from one case to the next.
setpriv --pdeathsig KILL "$VERBENA_BIN" run -- ibv_asyncwatch >/dev/null &
disown

port=18600 # of the CM, whose ports belong to this test's fabric

counter() {
	verbena status --json | jq ".counters.$1"
}

# crossing COUNTER LEAST COMMAND...: the command succeeds, and raises the fabric's counter by that much.
crossing() {
	local before growth
	before=$(counter "$1")
	"${@:3}" || return
	growth=$(($(counter "$1") - before))
	((growth >= $2)) || echo "the counter '$1' grew by $growth, less than $2"
	((growth >= $2))
}

# Some programs destroy a CQ before its QPs, and are rightly told so. Their tests set this.
destroys_early=

both_unexplained() {
	! grep -H 'verbena:' server.log client.log | grep -vE "${destroys_early:+is still (used|in use)|}^$"
}

# duo WAIT... -- SERVER... -- CLIENT...: once WAIT succeeds the client starts. Both succeed, unexplained.
duo() {
	local wait=() server=()
	while [[ $1 != -- ]]; do wait+=("$1") && shift; done
	shift
	while [[ $1 != -- ]]; do server+=("$1") && shift; done
	shift
	: >client.log
	start_server "${server[@]}"
	await_server "${wait[@]}" && run_client "$@" && finish_server && both_unexplained && return
	stop_server
	show_logs
	return 1
}

listening() {
	cm_listens "$VERBENA_BIN" "$port"
}

# cm_duo SERVER... -- CLIENT...: for a server that listens on $port.
cm_duo() {
	duo listening -- "$@"
}

# libfabric passes loopback interfaces by.
require_interface() {
	[[ $(verbena run -- cat /sys/class/infiniband/verbena0/ports/1/gid_attrs/ndevs/0) != lo ]] ||
		skip 'the host has no interface but loopback'
}

# rping ADDRESS OPTION...
rping_at() {
	local common=(-a "$1" -p "$port" -C 100 -S 4000 -V "${@:2}")
	cm_duo rping -s "${common[@]}" -- rping -c "${common[@]}"
}

# ucx TRANSPORTS OPTION...: UCX says nothing of its own unless something is wrong.
ucx() {
	UCX_TLS=$1 pair ucx_perftest -w 0 "${@:2}" && ! grep -E 'UCX +(WARN|ERROR|DIAG)' server.log client.log
}

# shellcheck disable=SC2034 # for the tests
over_ucx=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)
# shellcheck disable=SC2034
over_ofi=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm')

# collectives RANKS OPTION...
collectives() {
	prints "^$1 ranks agree" mpirun --allow-run-as-root --oversubscribe --mca btl self -np "$@" "$VERBENA_FIXTURES/collectives"
}
