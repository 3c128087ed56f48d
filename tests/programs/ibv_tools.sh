#!/bin/bash
# The example programs of libibverbs.
source "$(dirname "$0")/lib.bash"
require ibv_devices ibv_devinfo ibv_{rc,uc,ud,srq,xsrq}_pingpong taskset

device_is_an_active_roce_port() {
	prints 'hca_id:\s+verbena0' ibv_devinfo -v &&
		has client.log 'phys_port_cnt:\s+1$' 'state:\s+PORT_ACTIVE' 'active_mtu:\s+4096' \
			'link_layer:\s+Ethernet' 'GID\[ *0\]:\s+::ffff:[0-9.]+, RoCE v2'
}

# With -c the programs report bad data, yet still succeed.
pingpong() {
	pair "ibv_$1_pingpong" -g 0 "${@:2}" && has client.log '[0-9]+ iters in' &&
		! grep 'invalid data' server.log client.log
}

on_one_core() {
	local cpu
	cpu=$(usable_cpus | head -n 1)
	pair taskset -c "$cpu" ibv_rc_pingpong -g 0 -s 64
}

with_settings() {
	VERBENA_WQE_PAGE=64K VERBENA_WQE_HOPS=3 VERBENA_CQE_HOPS=0 VERBENA_MR_LARGEPAGE=off "$@"
}

check prints verbena0 ibv_devices
check device_is_an_active_roce_port
check prints 'page_size_cap:\s+0xffff000$' ibv_devinfo -v
check prints 'page_size_cap:\s+0x11000$' env VERBENA_PAGE_SIZES=4K,64K ibv_devinfo -v

for transport in rc uc ud srq; do
	check pingpong "$transport" -c
	check pingpong "$transport" -e
done
check pingpong rc -s 1
check pingpong rc -c -s 1048576 -n 20 -m 4096
for feature in --new_send --ts --dm --odp --iodp; do
	check pingpong rc -c "$feature"
done
check pingpong rc -c --odp --prefetch
check with_settings pingpong rc -c
check on_one_core
check pair ibv_xsrq_pingpong -g 0
check pair ibv_xsrq_pingpong -g 0 -e
