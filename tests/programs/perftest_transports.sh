#!/bin/bash
# perftest over UC, UD and XRC, and through shared receive queues.
source "$(dirname "$0")/perftest.bash"

for kind in lat bw; do
	for transport in UC UD XRC; do
		check perftest "ib_send_$kind" --connection "$transport"
	done
	for transport in UC XRC; do
		check perftest "ib_write_$kind" --connection "$transport"
	done
	check perftest "ib_send_$kind" --use-srq
done

check perftest ib_read_bw --connection XRC
check perftest ib_atomic_bw --connection XRC
check perftest ib_send_bw --use-srq --connection UD
check perftest ib_send_bw --use-srq --qp 16 --rx-depth 4096
