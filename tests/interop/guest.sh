#!/bin/bash
# The guest's side of soft-roce.sh. The two share their folder. Runs the command in each N.job that appears;
# makes N.ready once that listens, by TCP or through the connection manager, and N.status when it has ended.
set -u

is_listening() {
	[[ $(ss -Hltn) || $(rdma resource show cm_id) == *LISTEN* ]]
}

for ((job = 1; ; job++)); do
	until [[ -e $job.job ]]; do sleep 0.1; done
	read -r role command <"$job.job"
	[[ $role != end ]] || exit 0
	# shellcheck disable=SC2086 # the command is a list of words
	timeout 60 $command >"$job.log" 2>&1 &
	while [[ $role == server ]] && kill -0 $! 2>/dev/null && ! is_listening; do sleep 0.1; done
	: >"$job.ready"
	wait $!
	echo $? >"$job.ended" && mv "$job.ended" "$job.status"
done
