#!/bin/bash
# rping, UCX and Open MPI pass under --chaos, and --check has nothing to say about them.
source "$(dirname "$0")/stacks.bash"
require rping ucx_perftest mpirun "$VERBENA_FIXTURES/collectives"
require_interface
export VERBENA_CHAOS=${TEST_SEED:-1} VERBENA_CHECK=on

check crossing bytes 800000 rping_at 127.0.0.1
check crossing requests 400 ucx rc_verbs,ud_verbs -t tag_lat -n 200
check crossing requests 400 ucx rc_verbs,ud_verbs -t ucp_put_lat -n 200
for transports in rc_verbs,ud_verbs ud_verbs; do
	check crossing bytes 5242880 ucx "$transports" -t tag_bw -s 1048576 -n 5
done
check crossing bytes 2000000 collectives 3 "${over_ucx[@]}" -x UCX_TLS=rc_verbs,ud_verbs,self
check crossing bytes 2000000 collectives 3 "${over_ofi[@]}"
