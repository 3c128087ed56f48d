#!/bin/bash
# perftest over reliable connections.
source "$(dirname "$0")/perftest.bash"

for verb in send write read atomic; do
	check perftest "ib_${verb}_lat"
	check perftest "ib_${verb}_bw"
	check perftest "ib_${verb}_bw" --bidirectional
	check perftest "ib_${verb}_bw" --qp 16
done

check perftest ib_atomic_bw --atomic_type CMP_AND_SWAP
check perftest ib_send_lat --events
check perftest ib_send_bw --size 64 --inline_size 64 --post_list 8

truncate --size 1M server.buffer client.buffer
check perftest ib_write_lat --mmap=@SIDE@.buffer
