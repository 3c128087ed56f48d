#!/bin/bash
# Usage: lint.sh BUILD [FILE_OR_FOLDER]...
# Runs every static check, on the whole project unless told otherwise. BUILD holds compile_commands.json.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

build=$1
shift
(($#)) || set -- src tests bench scripts packaging examples .ci
places=("$@")
failed=()

# on_files PATTERN COMMAND...: runs the command on the files whose paths match, a few at a time.
on_files() {
	local pattern=$1
	shift
	find "${places[@]}" -type f -regextype posix-extended -regex "$pattern" -print0 |
		xargs -0 -r -n 4 -P "$(nproc)" "$@"
}

check() {
	echo "== $1"
	"${@:2}" 2>&1 | sed '/^[0-9]* warnings\? generated\.$/d' || failed+=("$1")
}

check layers scripts/check-layers.sh
check clang-format on_files '.*\.[ch]' clang-format --dry-run --Werror
check shellcheck on_files '.*\.(sh|bash)|\.ci/run' shellcheck --external-sources
check clang-tidy on_files '.*\.c' clang-tidy --quiet -p "$build"

if ((${#failed[@]})); then
	echo "Lint failed: ${failed[*]}"
	exit 1
fi
echo "Lint is clean"
