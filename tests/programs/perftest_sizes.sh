#!/bin/bash
# perftest at every size from 2 bytes to 8 MiB.
source "$(dirname "$0")/perftest.bash"

time_limit=200 # perftest spins for up to half a second at each size, to calibrate its clock

# Atomics have only one size.
for verb in send write read; do
	check perftest "ib_${verb}_lat" --all --iters 5
	check perftest "ib_${verb}_bw" --all --iters 5
done
