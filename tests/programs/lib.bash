# shellcheck shell=bash
# Every test of real programs sources this first, and then lists its cases:
#
#	require ib_send_bw
#	check pair ib_send_bw -a -n 5
#
# The test runs in an empty folder, $scratch, as an ordinary user with default limits. A test that needs
# to stay root sets keep_root=1 beforehand. scripts/pair.bash has the parts for other kinds of pair.
set -uo pipefail
export LC_ALL=C

: "${VERBENA_BIN:?must name the verbena program}"
export VERBENA_FABRIC=${VERBENA_FABRIC:-test-$$}
tests_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
if ((EUID == 0)) && [[ ! ${keep_root-} ]] && "${as_nobody[@]}" test -x "$VERBENA_BIN" -a -r "$0" 2>/dev/null; then
	exec "${as_nobody[@]}" env -u TMPDIR bash "$0" "$@"
fi
ulimit -S -n 1024 -l 64

# shellcheck source=../../scripts/pair.bash
source "$tests_dir/../scripts/pair.bash"
cd "$scratch" || exit
export HOME=$scratch
server_prefix=("$VERBENA_BIN" run --)
client_prefix=("${server_prefix[@]}")
failures=0

finish() {
	local status=$?
	clean_up
	exit $((failures ? 1 : status))
}
trap finish EXIT

verbena() {
	"$VERBENA_BIN" "$@"
}

# Skips the whole test. CI has installed everything, so there it fails.
skip() {
	echo "cannot run: $*"
	[[ ${CI-} ]] && exit 1
	exit 77
}

require() {
	local program
	for program; do
		command -v "$program" >/dev/null || skip "$program is not installed"
	done
}

# check COMMAND...: one case. A failure is counted, and the test goes on.
check() {
	local title=${*//[[:cntrl:]]/?}
	if "$@"; then
		echo "ok: $title"
	else
		echo "FAILED: $title"
		failures=$((failures + 1))
	fi
}

# equal ACTUAL EXPECTED
equal() {
	[[ $1 == "$2" ]] && return
	printf 'expected: %s\n  actual: %s\n' "$2" "$1"
	return 1
}

# has FILE PATTERN...: each extended regular expression matches some line.
has() {
	local file=$1 pattern
	for pattern in "${@:2}"; do
		grep -qE -- "$pattern" "$file" && continue
		echo "no line matches '$pattern' in:"
		tail -n 40 "$file"
		return 1
	done
}

# A correct program gets no explanations.
unexplained() {
	! grep -H 'verbena:' "$@"
}

# prints PATTERN COMMAND...: the command succeeds under `verbena run`, and its output matches.
prints() {
	if ! run_client "${@:2}"; then
		cat client.log
		return 1
	fi
	has client.log "$1" && unexplained client.log
}

# pair COMMAND...: both sides succeed under `verbena run`. See run_pair.
pair() {
	run_pair "$@" && unexplained server.log client.log
}
