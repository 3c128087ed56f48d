#!/bin/bash
# rsockets: streams, direct placement and a file copy.
source "$(dirname "$0")/stacks.bash"
require rstream riostream rcopy

# stream PROGRAM SERVERS_MODE CLIENTS_MODE: 100 verified transfers of 10,000 bytes each way.
stream() {
	local common=("$1" -p "$port" -T verify -S 10000 -C 10 -I 10)
	cm_duo "${common[@]}" -T "$2" -- "${common[@]}" -T "$3" -s 127.0.0.1
}

# The server never ends.
copies_a_file() {
	head -c 5000000 /dev/urandom >original
	start_server rcopy -p "$port"
	await_server listening && prints '5000000 bytes' rcopy original "127.0.0.1:$scratch/copy" -p "$port" &&
		cmp original copy
	local status=$?
	stop_server
	return "$status"
}

check crossing bytes 2000000 stream rstream blocking blocking
# A client that polls takes its server's goodbye for an error if that comes before it has read everything.
check crossing bytes 2000000 stream rstream async nonblocking
check crossing bytes 2000000 stream riostream blocking blocking
check crossing bytes 5000000 copies_a_file
