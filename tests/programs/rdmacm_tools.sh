#!/bin/bash
# librdmacm's own examples.
source "$(dirname "$0")/stacks.bash"
require rping ucmatose udaddy mckey rdma_server rdma_client rdma_xserver rdma_xclient cmtime

ucmatose_with() {
	cm_duo ucmatose -p "$port" -c 4 "$@" -- ucmatose -p "$port" -c 4 -s 127.0.0.1 "$@"
}

udaddy_pair() {
	local port=7174 # it has no option for that
	cm_duo udaddy -c 4 -- udaddy -c 4 -s 127.0.0.1
}

# The sender waits 3 s for the group to form.
mckey_pair() {
	local common=(mckey -m 239.1.1.1 -b 127.0.0.1)
	duo grep -q 'receiving data' server.log -- stdbuf -oL "${common[@]}" -- "${common[@]}" -s
}

synchronous_pair() {
	cm_duo rdma_server -p "$port" -- rdma_client -s 127.0.0.1 -p "$port"
}

xrc_pair() {
	cm_duo rdma_xserver -p "$port" -c x -- rdma_xclient -s 127.0.0.1 -p "$port" -c x
}

# cmtime holds all its connections open at once. Its server never ends.
cmtime_holds() {
	local destroys_early=1
	start_server cmtime -p "$port"
	await_server listening && run_client cmtime -s 127.0.0.1 -p "$port" -c "$1" && both_unexplained &&
		! grep -i 'error\|fail' client.log server.log
	local status=$?
	stop_server
	return "$status"
}

wrong_port_is_explained() {
	start_server rping -s -p "$port"
	await_server listening && ! run_client rping -c -a 127.0.0.1 -p $((port + 1)) -C 1 &&
		has client.log "^verbena: .*nobody listens on 127.0.0.1:$((port + 1)); a listener exists on port $port"
	local status=$?
	stop_server
	return "$status"
}

check crossing bytes 800000 rping_at 127.0.0.1
check crossing bytes 800000 rping_at 127.0.0.1 -q
if grep -qs '^0*1 ' /proc/net/if_inet6; then
	check crossing bytes 800000 rping_at ::1
fi
check crossing requests 80 ucmatose_with
check crossing requests 80 ucmatose_with -m -t 32 -a 12
check crossing requests 80 udaddy_pair
check crossing requests 10 mckey_pair
check crossing requests 2 synchronous_pair
check crossing requests 1 xrc_pair
check crossing connections 10000 cmtime_holds 10000
check wrong_port_is_explained
