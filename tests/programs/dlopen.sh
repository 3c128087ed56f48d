#!/bin/bash
# Programs that dlopen() libibverbs get Verbena, and every other dlopen() behaves as it did.
source "$(dirname "$0")/lib.bash"
require ibv_devinfo

open_library=$VERBENA_FIXTURES/open_library
real=$(ldd "$(command -v ibv_devinfo)" | awk '$1 ~ /^libibverbs/ { print $3 }')

redirects() {
	prints '/libverbena\.so$' "$open_library" "$@"
}

still_fails() {
	! verbena run "$open_library" "$1" 2>err && has err "$1: cannot open shared object file"
}

keeps_runpath_without_optimisation() {
	prints '^opened$' env LD_PRELOAD="$VERBENA_FIXTURES/libunoptimised_dlopen.so" "$open_library" libplugin.so
}

check redirects libibverbs.so ibv_fork_init IBVERBS_1.1
check redirects libibverbs.so.1 ibv_event_type_str IBVERBS_1.1
check redirects libibverbs.so.1 ibv_get_device_list IBVERBS_1.1
check redirects libibverbs.so.1 ibv_create_comp_channel IBVERBS_1.0
check redirects "$real" ibv_reg_dmabuf_mr IBVERBS_1.12
cp "$real" libibverbs-0123abcd.so.1.14.44.0
check redirects ./libibverbs-0123abcd.so.1.14.44.0 ibv_set_ece IBVERBS_1.10

check prints '/librdmacm\.so' "$open_library" librdmacm.so.1 rdma_connect RDMACM_1.0
check still_fails /nowhere/libibverbs.so.1
check still_fails libibverbs_helper.so.1
check prints '^opened$' "$open_library" libplugin.so
check keeps_runpath_without_optimisation
