#!/bin/bash
# rsockets: streams, direct placement, datagrams and a file copy.
source "$(dirname "$0")/stacks.bash"
require rstream riostream rcopy udpong

# stream PROGRAM OPTION...: 100 verified transfers of 10,000 bytes each way.
stream() {
	local common=("$1" -p "$port" -T verify -S 10000 -C 10 -I 10 "${@:2}")
	cm_duo "${common[@]}" -- "${common[@]}" -s 127.0.0.1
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

for mode in blocking nonblocking async; do
	check crossing bytes 2000000 stream rstream -T "$mode"
done
check crossing bytes 2000000 stream riostream
check crossing bytes 5000000 copies_a_file
