# shellcheck shell=bash
# Shared by the perftest tests.
source "$(dirname "${BASH_SOURCE[0]}")/lib.bash"
require ib_{send,write,read,atomic}_{lat,bw}

# perftest PROGRAM OPTION...: the pair succeeds, and the client prints a row of results.
perftest() {
	pair "$1" --CPU-freq --iters 200 "${@:2}" && has client.log '^ *[0-9]+ +[0-9]+ +[0-9.]+ +[0-9.]+\s'
}
