#!/bin/bash
# Open MPI over UCX and over libfabric, with more ranks than a small machine has cores.
source "$(dirname "$0")/stacks.bash"
program=$VERBENA_FIXTURES/collectives
require mpirun "$program"
require_interface
time_limit=60

ucx=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)
ofi=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm')

# collectives RANKS OPTION...
collectives() {
	prints "^$1 ranks agree" mpirun --allow-run-as-root --oversubscribe --mca btl self -np "$@" "$program"
}

check crossing bytes 20000000 collectives 8 "${ucx[@]}" -x UCX_TLS=rc_verbs,ud_verbs,self
check crossing bytes 2000000 collectives 3 "${ucx[@]}" -x UCX_TLS=ud_verbs,self
check crossing bytes 20000000 collectives 8 "${ofi[@]}"
