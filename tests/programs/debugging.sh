#!/bin/bash
# The debugging tools from the command line: exit statuses, the trace, seeds, bad input and `verbena top`.
# shellcheck disable=SC2016 # many quotes are for an inner shell
source "$(dirname "$0")/lib.bash"
examples=$VERBENA_FIXTURES/../../examples
require "$examples/hello" ibv_rc_pingpong script strip
leaky=$examples/leaked_mr
hex='0x[0-9a-f]+'

# ends_with STATUS ARGUMENT...: of verbena, whose output goes to out.
ends_with() {
	timeout "$time_limit" "$VERBENA_BIN" "${@:2}" >out 2>&1
	equal "$?" "$1"
}

findings_count_without_a_parent() {
	(eval "$(verbena env --check)" && "$leaky") 2>out
	equal "$?" 66 && has out 'was leaked'
}

signals_reach_the_command() {
	"$VERBENA_BIN" run --check sh -c 'trap "exit 7" TERM; echo >ready; while :; do sleep 0.02; done' &
	until [[ -e ready ]]; do sleep 0.02; done
	kill $!
	wait $!
	equal "$?" 7
}

a_stripped_program_gets_offsets() {
	strip -o stripped "$leaky" && ends_with 66 run --check ./stripped && has out "created in stripped\\+$hex "
}

check ends_with 0 run --check true
check ends_with 3 run --check sh -c '"$0"; exit 3' "$leaky"
check ends_with 66 run --check sh -c '"$0" 2>/dev/null; true' "$leaky"
check ends_with 66 run --quiet --check "$leaky"
check has out 'was leaked'
check ends_with 0 run --check -o 'check.skip=Overlap, leak' "$leaky"
check ends_with 127 run --check ./absent
check ends_with 138 run --check sh -c 'kill -USR1 $$'
check findings_count_without_a_parent
check signals_reach_the_command
check a_stripped_program_gets_offsets

check ends_with 0 run --trace "$examples/hello"
check has out "^verbena: \\[[0-9]+\\] ibv_create_qp\\(PD 0, RC, .*\\) = QP $hex\$" \
	"ibv_modify_qp\\(QP $hex, RTR, dest QP $hex, .*path_mtu 1024" \
	"ibv_post_recv\\(QP $hex, wr_id 0, \\{$hex, 64, lkey $hex\\}\\) = 0" \
	"ibv_post_send\\(QP $hex, wr_id 0, send of 15 bytes, .*SIGNALED\\) = 0" \
	"ibv_poll_cq\\(CQ 0\\) -> \\{QP $hex, wr_id 0, SUCCESS, receive of 15 bytes\\}"
check ends_with 1 run --trace -o fault.call=reg_mr:1:ENOMEM "$examples/hello"
check has out "ibv_reg_mr\\(PD 0, $hex, 64 bytes, LOCAL_WRITE\\) = NULL ENOMEM"

# The fate of each request, in a program that has 16.
decisions() {
	verbena run --trace --chaos "$1" "$examples/reused_buffer" 2>&1 | sed -n 's/.*ibv_post_send.* = //p'
}

seeds_decide() {
	decisions 1 >first
	decisions 1 >again
	decisions 2 >other
	equal "$(wc -l <first)" 16 && has first 'chaos: starts late' && cmp first again && ! cmp -s first other
}

check seeds_decide

for setting in chaos=soon check.skip=leaks fault.memlock=64Q fault.request={0:4,1,1:SUCCESS,1:99,1:4:} \
	fault.call={ibv_reg_mr,ibv_reg_mr:0:EIO,ibv_reg_mr:1:EWHAT,ibv_fly:1:EIO,ibv_reg_mr:1:EIO:2}; do
	check ends_with 2 run -o "$setting" true
	check has out "^verbena: ${setting%%=*} cannot be '${setting#*=}': it takes"
done
check ends_with 2 inject port sideways
check ends_with 2 inject qp 0x1000000
check ends_with 1 inject Port DOWN --fabric "$VERBENA_FABRIC.idle"
check has out "no program is running on the fabric '$VERBENA_FABRIC.idle'"

top_sees_traffic() {
	verbena top >out && grep -qE "^ $hex > $hex RC RTS +[1-9][0-9.kM]* +[1-9][0-9.kMG]* +[1-9]" out
}

quit_once_drawn() {
	await_server grep -qs 'RC RTS' screen
	echo q
}

top_draws_on_a_terminal() {
	quit_once_drawn | TERM=xterm timeout -k 1 20 script -qec "$(printf '%q top' "$VERBENA_BIN")" /dev/null >screen &&
		has screen ibv_rc_pingpong 'BYTES/s' 'q quits'
}

check ends_with 0 top --fabric "$VERBENA_FABRIC.idle"
check has out 'port up, 0 QPs'
port=$(free_port)
pingpong=(ibv_rc_pingpong --gid-idx 0 --events --iters 1000000000 --port "$port")
start_server "${pingpong[@]}"
await_listener "$port"
timeout "$time_limit" "$VERBENA_BIN" run "${pingpong[@]}" 127.0.0.1 >client.log 2>&1 &
check await_server top_sees_traffic
check has out '^ibv_rc_pingpong [0-9]+ ' 'port up, 2 QPs'
check top_draws_on_a_terminal
check ends_with 0 inject fatal
wait $!
check has client.log 'Work Request Flushed Error'
