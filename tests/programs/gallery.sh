#!/bin/bash
# The programs in examples/: the correct one passes under every tool, and each bug is caught and named.
source "$(dirname "$0")/lib.bash"
examples=$VERBENA_FIXTURES/../../examples
require addr2line "$examples/hello"
hex='0x[0-9a-f]+'

# caught NAME STATUS PATTERN [OPTION]...: the program ends with that status, and its output matches.
caught() {
	timeout "$time_limit" "$VERBENA_BIN" run "${@:4}" "$examples/$1" >client.log 2>&1
	equal "$?" "$2" && has client.log "$3" && echo "$1" >>tried
}

# explained NAME PATTERN: a request fails with no tool on.
explained() {
	caught "$1" 1 "^verbena: QP $hex .*$2"
}

passes_alone() {
	run_client "$examples/$1" && unexplained client.log
}

# found NAME PATTERN: the program passes by itself, and --check reports the pattern.
found() {
	passes_alone "$1" && caught "$1" 66 "^verbena: check: .*$2" --check
}

# exposed NAME PATTERN: the program passes by itself, and sees its own bug under --chaos.
exposed() {
	passes_alone "$1" && caught "$1" 1 "$2" --chaos 1
}

# The call site of the line that says BUG, or of one a few lines after it.
site() {
	echo "main \\($1\\.c:$(($(grep -n BUG "$tests_dir/../examples/bugs/$1.c" | cut -d: -f1) + ${2:-0}))\\)"
}

every_bug_was_tried() {
	equal "$(sort -u tried)" "$(basename -s .c "$tests_dir"/../examples/bugs/*.c | grep -vx rig | sort)"
}

check prints '^Hello over RDMA$' "$examples/hello"
for seed in 1 2 3 4 5 6; do
	VERBENA_CHECK=on VERBENA_CHAOS=$seed check prints '^Hello over RDMA$' "$examples/hello"
done

check explained swapped_psns "peer QP $hex expects PSN 100, got 5100"
check explained peer_not_ready "peer QP $hex is still in INIT"
check explained wrong_qp_number "peer QP ($hex) is connected to QP \\1"
check explained no_receive "found no receive posted at peer QP $hex"
check explained short_receive 'receive of 8 bytes is too short for a message of 64 bytes'
check explained lkey_as_rkey 'which is an lkey'
check explained byte_swapped_rkey 'which would match if byte-swapped'
check explained stale_rkey 'which was deregistered'
check explained missing_access_flag 'which lacks IBV_ACCESS_REMOTE_WRITE'
check explained wrong_pd 'which belongs to another PD'

check found reused_buffer "changed while the write with wr_id 0 .* in flight.* $(site reused_buffer 1)"
check found missing_fence "the write with wr_id 2 .* lacks IBV_SEND_FENCE.* $(site missing_fence)"
check found early_deregistration "deregistered while the write .* outstanding.* $(site early_deregistration)"
check found unmapped_buffer "unmapped while the receive with wr_id 1 .* outstanding.* $(site unmapped_buffer)"
check found overlapping_receives "posted receives overlap.* $(site overlapping_receives)"
check found small_cq 'smaller than its queues can fill: it has 16 entries.* open_end_with \(rig\.c:'
check found never_signalled "can never drain.* $(site never_signalled)"
check found leaked_mr "MR .* was leaked, and 2 more like it.* $(site leaked_mr)"

check exposed reused_buffer 'write [0-9]+ carried [0-9]+'
check exposed missing_fence 'the copy of [0-9]+ is [0-9]+'
check exposed order_between_qps 'notice [0-9]+ came before its data'

check every_bug_was_tried
