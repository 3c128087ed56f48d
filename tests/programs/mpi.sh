#!/bin/bash
# Open MPI over UCX and over libfabric, with more ranks than a small machine has cores.
source "$(dirname "$0")/stacks.bash"
require mpirun "$VERBENA_FIXTURES/collectives"
require_interface
time_limit=60

check crossing bytes 20000000 collectives 8 "${over_ucx[@]}" -x UCX_TLS=rc_verbs,ud_verbs,self
check crossing bytes 2000000 collectives 3 "${over_ucx[@]}" -x UCX_TLS=ud_verbs,self
check crossing bytes 20000000 collectives 8 "${over_ofi[@]}"
