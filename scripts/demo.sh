#!/bin/bash
# Usage: demo.sh VERBENA
# Shows the device, then real transfers between two processes of the system's own perftest.
set -euo pipefail
export LC_ALL=C
# shellcheck source=pair.bash
source "$(dirname "$0")/pair.bash"

verbena=$1
server_prefix=("$verbena" run --fabric "demo-$$" --)
client_prefix=("${server_prefix[@]}")

# show LABEL UNIT FIGURE COMMAND...
show() {
	local label=$1 unit=$2 value
	shift 2
	perftest_figure "$@" >"$scratch/figure"
	value=$(<"$scratch/figure")
	printf '%-24s %10.2f %-10s %s\n' "$label" "$value" "$unit" "${*:2}"
}

printf '\n$ verbena run ibv_devinfo\n'
"${server_prefix[@]}" ibv_devinfo

echo "Transfers between two processes, each under \`verbena run\`:"
show 'Send latency' us latency ib_send_lat -s 8 -n 10000
show 'Send message rate' million/s message_rate ib_send_bw -s 8 -n 1000000
show 'RDMA read latency' us latency ib_read_lat -s 8 -n 10000
show 'RDMA write bandwidth' MiB/s bandwidth ib_write_bw -s 1048576 -n 2000

printf '\nRun your own program with: %s run ./program\n' "$verbena"
