#!/bin/bash
# Usage: manual.sh TEMPLATE OUTPUT.gz [EMULATOR] VERBENA
# Fills a manual page's @VERSION@, @COMMANDS@, @OPTIONS@ and @SETTINGS@ from what the program prints.
set -euo pipefail

template=$1
output=$2
program=("${@:3}")

# Without the caller's settings, and escaped for roff.
verbena() {
	env -i PATH="$PATH" "${program[@]}" "$@" | sed -e 's/\\/\\e/g; s/-/\\-/g'
}

# Turns the "  -o, --option VALUE  Meaning" lines of a help text into a list.
option_list() {
	sed -nE 's/^ +((\\-., )?\\-\\-[^ ]+( [A-Z][A-Z=:,_]+)?) +(.*)/.TP\n\\fB\1\\fR\n\\\&\4./p'
}

commands() {
	local name
	for name in $(verbena --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p'); do
		verbena "$name" --help | sed -nE '1s/^Usage: (.*)/.SS "\1"/p; 3p'
		verbena "$name" --help | { grep -vxFf <(verbena --help) || true; } | option_list
	done
}

# The columns are KEY, VALUE, DEFAULT and the meaning.
settings() {
	verbena settings | sed -nE '/^$/q; 1!s/^([^ ]+) +[^ ]+ +([^ ]+) +(.*)/.TP\n\\fB\1\\fR=\2\n\\\&\3./p' |
		sed 's/=\\-$//'
}

version=$(verbena --version)
while IFS= read -r line; do
	case $line in
	@COMMANDS@) commands ;;
	@OPTIONS@) verbena --help | option_list ;;
	@SETTINGS@) settings ;;
	*) printf '%s\n' "${line//@VERSION@/$version}" ;;
	esac
done <"$template" | gzip -9n >"$output"
