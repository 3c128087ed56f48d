#!/bin/bash
# The preload exports every public symbol of libibverbs at the same version, and nothing beyond its list.
# LIBIBVERBS names another copy of libibverbs to compare with.
source "$(dirname "$0")/lib.bash"
require nm readelf ibv_devinfo

preload=$(dirname "$VERBENA_BIN")/../lib/verbena/libverbena.so
real=${LIBIBVERBS:-$(ldd "$(command -v ibv_devinfo)" | awk '$1 ~ /^libibverbs/ { print $3 }')}

# Prints NAME@@VERSION, or NAME for an unversioned symbol. Old forms of a symbol have one '@'.
exports_of() {
	nm --dynamic --defined-only --with-symbol-versions "$1" | awk '$2 != "A" { sub(/@@Base$/, ""); print $3 }' | sort
}

listed_exports() {
	awk '{ sub(/#.*/, "") }
		$2 == "{" { version = $1 == "UNVERSIONED" ? "" : "@@" $1 }
		NF == 1 && sub(/;$/, "", $1) && $1 != "}" { print $1 version }' \
		"$tests_dir/../src/preload/exports.map" | sort
}

no_verb_falls_through() {
	exports_of "$real" | grep '@@IBVERBS_1\.' >public
	has public '^ibv_open_device@@IBVERBS_1\.1$' && equal "$(exports_of "$preload" | comm -13 - public)" ''
}

exports_are_the_listed_ones() {
	diff <(listed_exports) <(exports_of "$preload")
}

private_verb_binds_to_any_version() {
	exports_of "$preload" >ours && has ours '^ibv_query_gid_type$'
}

links_only_the_c_library() {
	readelf --dynamic "$preload" | grep NEEDED >needed
	has needed 'libc\.so' && ! grep -vE '\[(lib(c|dl|pthread|rt|atomic|gcc_s)\.so|ld-)' needed
}

check no_verb_falls_through
check exports_are_the_listed_ones
check private_verb_binds_to_any_version
check links_only_the_c_library
