#!/bin/bash
# perftest passes under --chaos and under packet loss, and --check finds only the objects that it does leak.
source "$(dirname "$0")/perftest.bash"
export VERBENA_CHAOS=${TEST_SEED:-1} VERBENA_CHECK=on

for verb in write read; do
	check perftest "ib_${verb}_lat"
	check perftest "ib_${verb}_bw" --qp 4
done
check perftest ib_send_lat
check perftest ib_send_bw --bidirectional
check perftest ib_atomic_bw

export VERBENA_CHECK_SKIP=leak
check perftest ib_atomic_lat
check perftest ib_send_bw --connection UD

unset VERBENA_CHAOS
export VERBENA_FAULT_LOSS=2%
for verb in send write read atomic; do
	check perftest "ib_${verb}_bw"
done
