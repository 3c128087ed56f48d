#!/bin/bash
# Real programs between two hosts.
source "$(dirname "$0")/hosts.bash"
require rping udaddy mckey ibv_rc_pingpong ib_send_bw ucx_perftest mpirun

udaddy_pair() {
	local port=7174 # it has no option for that
	both listening -- udaddy -c 2 -- udaddy -c 2 -s "$server_ipv4"
}

has_joined() {
	grep -q 'receiving data' server.log
}

mckey_pair() {
	both has_joined -- stdbuf -oL mckey -m 239.1.1.1 -b "$server_ipv4" -- mckey -m 239.1.1.1 -b "$client_ipv4" -s
}

perftest_through_cm() {
	local common=("$@" --CPU-freq --iters 100 -R -p "$port")
	both listening -- "${common[@]}" -- "${common[@]}" "$server_ipv4"
}

check rping_at "$server_ipv4" 100
check rping_at "$server_ipv6" 100
check udaddy_pair
check mckey_pair
check pair ibv_rc_pingpong -g 0 -c -e -n 100
check pair ibv_uc_pingpong -g 1 -c -n 100
check pair ibv_ud_pingpong -g 0 -c -n 100 -s 1024
for verb in send write read atomic; do
	check perftest "ib_${verb}_lat"
	check perftest "ib_${verb}_bw"
done
check perftest ib_send_lat --events
check perftest ib_send_bw -c XRC
check perftest_through_cm ib_write_bw
check ucx -t tag_lat -n 200
check ucx -t tag_bw -s 1048576 -n 20
check mpi_on_two_hosts

settings -o wire.gso=off
check rping_at "$server_ipv4" 20
