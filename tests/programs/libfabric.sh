#!/bin/bash
# libfabric's verbs provider, alone and under its utility providers, with the data checked.
source "$(dirname "$0")/stacks.bash"
require fi_info fi_pingpong
require_interface

pingpong() {
	local port common=(fi_pingpong -c -I 20 "$@")
	port=$(free_port)
	duo tcp_port_in 0A "$port" -- "${common[@]}" -B "$port" -- "${common[@]}" -P "$port" 127.0.0.1
}

check prints 'domain: verbena0' fi_info -p verbs
check crossing bytes 41943040 pingpong -p verbs -e msg
check crossing bytes 41943040 pingpong -p 'verbs;ofi_rxm' -e rdm
check crossing requests 40 pingpong -p verbs -e dgram
