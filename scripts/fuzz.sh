#!/bin/bash
# Usage: fuzz.sh FOLDER [LIBFUZZER_OPTION]...
# Builds the targets of tests/fuzz with AddressSanitizer and UndefinedBehaviorSanitizer, and runs one after the
# other. The programs, their corpora and any input that fails stay in FOLDER.
set -euo pipefail

mkdir -p "$1"
folder=$(realpath "$1")
options=("${@:2}")
cd "$(dirname "$0")/../src"

# fuzz TARGET SOURCE...
fuzz() {
	clang -g -O1 -std=gnu11 -D_GNU_SOURCE -I. -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		"../tests/fuzz/$1.c" "${@:2}" -o "$folder/$1"
	mkdir -p "$folder/$1-corpus"
	"$folder/$1" -max_len=8400 -len_control=0 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
		-artifact_prefix="$folder/" "${options[@]}" "$folder/$1-corpus"
}

base=(base/{explain,settings,setting_types,tool_settings,units}.c)
fuzz packets wire/{packet,icrc}.c device/grh.c "${base[@]}"
fuzz cm cm/{address,connection,connection_table,mad}.c "${base[@]}"
