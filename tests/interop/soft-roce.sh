#!/bin/bash
# Usage: soft-roce.sh VERBENA [PATTERN]
# Runs real programs between Verbena and Linux Soft-RoCE, with each as the server once. Soft-RoCE is in an
# emulated guest, on a tap device in a network namespace of this test's own. PATTERN picks cases.
set -uo pipefail
export LC_ALL=C
PATH=$PATH:/usr/sbin:/sbin

here=$(dirname "$(realpath "$0")")
vm=$here/../../scripts/rxe-vm.sh
verbena=$(realpath "$1")
pattern=${2-}

if [[ ! ${INTEROP_HAS_NAMESPACE-} ]]; then
	[[ -d ${XDG_CACHE_HOME:-$HOME/.cache}/rxe-vm/${RXE_VM_KERNEL:-linux-image-amd64}/kernel ]] ||
		"$vm" -- true || exit # downloads the kernel
	INTEROP_HAS_NAMESPACE=1 exec unshare --map-root-user --net "$0" "$@"
fi

# shellcheck source=../../scripts/pair.bash
source "$here/../../scripts/pair.bash"
cd "$scratch" || exit
verbena_address=192.0.2.2 rxe_address=192.0.2.1 port=18515
server_prefix=("$verbena" run --netdev tap0 --)
client_prefix=("${server_prefix[@]}")
job=0 passed=0 failed=0

ip -batch - <<-END || exit
	link set lo up
	tuntap add tap0 mode tap
	address add $verbena_address/24 dev tap0
	link set tap0 up
END
cp "$here/guest.sh" . # the guest has a /tmp of its own
timeout 3600 "$vm" --tap tap0 --addr "$rxe_address/24" -- bash guest.sh &
guest_pid=$!
trap 'kill "$guest_pid" 2>/dev/null; clean_up' EXIT

# in_guest server|client|end COMMAND...
in_guest() {
	echo "$*" >next && mv next "$((++job)).job"
}

await_guest() {
	until [[ -e $job.$1 ]]; do
		kill -0 "$guest_pid" || exit
		sleep 0.05
	done
}

guest_succeeds() {
	await_guest status && [[ $(<"$job.status") == 0 ]]
}

is_listening() {
	tcp_port_in 0A "$port" || cm_listens "$verbena" "$port"
}

# words server|client SERVER_ADDRESS GID_INDEX COMMAND...: fills in what differs between the ends.
words() {
	local command=${*:4}
	command=${command//@GID@/$3}
	case $1:$4 in
	server:rping) echo "$command -p $port -s" ;;
	client:rping) echo "$command -p $port -c -a $2" ;;
	server:*) echo "$command -p $port" ;;
	client:*) echo "$command -p $port $2" ;;
	esac
}

verbena_serves() {
	local command status=1
	read -ra command < <(words server "$verbena_address" 0 "$@")
	start_server "${command[@]}"
	await_server is_listening && in_guest client "$(words client "$verbena_address" 1 "$@")" &&
		guest_succeeds && finish_server && status=0
	stop_server
	return "$status"
}

rxe_serves() {
	local command status
	read -ra command < <(words client "$rxe_address" 0 "$@")
	in_guest server "$(words server "$rxe_address" 1 "$@")"
	await_guest ready
	run_client "${command[@]}"
	status=$?
	guest_succeeds && return "$status"
}

both_ways() {
	local way
	for way in verbena_serves rxe_serves; do
		[[ "$way $*" =~ $pattern ]] || continue
		rm -f server.log client.log
		if "$way" "$@"; then
			echo "ok: $way $*"
			((++passed))
		else
			echo "FAILED: $way $*"
			((++failed))
			show_logs
			echo '--- guest' && tail -n 20 "$job.log"
		fi
	done
}

in_guest client true
await_guest status # it has booted
both_ways rping -V -C 50 -S 5000
both_ways ibv_rc_pingpong -g @GID@ -c -n 100 -s 2501
both_ways ibv_uc_pingpong -g @GID@ -c -n 100 -s 2501
both_ways ibv_ud_pingpong -g @GID@ -c -n 100 -s 61
for connection in '-x @GID@' -R; do
	for program in ib_{send,write,read,atomic}_{lat,bw}; do
		both_ways "$program" -F -n 100 "$connection"
	done
done
in_guest end
wait "$guest_pid"
echo "$passed passed, $failed failed"
((passed && !failed))
