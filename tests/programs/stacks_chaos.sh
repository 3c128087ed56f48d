#!/bin/bash
# rping, UCX and Open MPI pass under --chaos and under packet loss, and --check has nothing to say about them.
source "$(dirname "$0")/stacks.bash"
require rping ucx_perftest mpirun "$VERBENA_FIXTURES/collectives"
require_interface
export VERBENA_CHECK=on

stacks() {
	check crossing bytes 800000 rping_at 127.0.0.1
	check crossing requests 200 ucx rc_verbs,ud_verbs -t tag_lat -n 100
	check crossing bytes 5242880 ucx rc_verbs,ud_verbs -t tag_bw -s 1048576 -n 5
	check crossing bytes 2000000 collectives 3 "${over_ucx[@]}" -x UCX_TLS=rc_verbs,ud_verbs,self
}

export VERBENA_CHAOS=${TEST_SEED:-1}
stacks
check crossing requests 400 ucx rc_verbs,ud_verbs -t ucp_put_lat -n 200
check crossing bytes 5242880 ucx ud_verbs -t tag_bw -s 1048576 -n 5
check crossing bytes 2000000 collectives 3 "${over_ofi[@]}"

unset VERBENA_CHAOS
export VERBENA_FAULT_LOSS=2%
stacks
