#!/bin/bash
# Real programs between two hosts whose packets are lost, reordered and duplicated.
source "$(dirname "$0")/hosts.bash"
require rping ib_send_bw ucx_perftest mpirun

settings -o fault.loss=5% -o fault.reorder=2% -o fault.duplicate=2%
check rping_at "$server_ipv4" 100
for verb in send write read atomic; do
	check perftest "ib_${verb}_bw"
done
check ucx -t tag_bw -s 1048576 -n 5
check mpi_on_two_hosts
