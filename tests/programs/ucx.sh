#!/bin/bash
# UCX over its verbs transports, and no other.
source "$(dirname "$0")/stacks.bash"
require ucx_info ucx_perftest

check prints 'Transport: rc_verbs' ucx_info -d
check has client.log 'Transport: ud_verbs' 'Device: verbena0:1' 'Connection manager: rdmacm'
for transports in rc_verbs,ud_verbs ud_verbs; do
	check crossing requests 400 ucx "$transports" -t tag_lat -n 200
	check crossing bytes 20971520 ucx "$transports" -t tag_bw -s 1048576 -n 20
done
for test in ucp_put_bw ucp_get ucp_fadd; do
	check crossing requests 200 ucx rc_verbs,ud_verbs -t "$test" -n 200
done
