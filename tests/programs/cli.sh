#!/bin/bash
# The command line: run, env, settings, and their errors.
# shellcheck disable=SC2016 # the commands under test expand these variables themselves
source "$(dirname "$0")/lib.bash"

prefix=$(realpath "$(dirname "$VERBENA_BIN")/..")
library=$prefix/lib/verbena/libverbena.so
unset LD_PRELOAD ASAN_OPTIONS GLIBC_TUNABLES

# fails STATUS PATTERN ARGUMENT...: with one line on stderr, and nothing on stdout.
fails() {
	verbena "${@:3}" >out 2>err
	equal $? "$1" && has err "^verbena: .*$2" && equal "$(wc -l <err)" 1 && equal "$(<out)" ''
}

shows() {
	verbena "${@:2}" >out && has out "$1"
}

# passes NAME VALUE OPTION...: the command finds that value in its environment.
passes() {
	equal "$(verbena run "${@:3}" printenv "$1")" "$2"
}

# A copy of the product, as an installation would be.
copy_to() {
	mkdir -p "$1/lib" && cp -r "$prefix/bin" "$1" && cp -r "$prefix/lib/verbena" "$1/lib"
}

becomes_the_command() {
	"$VERBENA_BIN" run sh -c 'echo $$; exit 42' >out &
	local pid=$!
	wait $pid
	equal $? 42 && equal "$(<out)" $pid
}

leaves_arguments_alone() {
	equal "$(verbena run printf '[%s]' -o --help '' 'a b' --)" '[-o][--help][][a b][--]'
}

keeps_the_users_preloads() {
	LD_PRELOAD='libm.so.6 libdl.so.2' passes LD_PRELOAD "libm.so.6:libdl.so.2:$library" &&
		ASAN_OPTIONS=detect_leaks=0 passes ASAN_OPTIONS verify_asan_link_order=0:detect_leaks=0
}

asks_malloc_for_huge_pages() {
	GLIBC_TUNABLES=glibc.malloc.hugetlb=0 passes GLIBC_TUNABLES glibc.malloc.hugetlb=1:glibc.malloc.hugetlb=0 &&
		! verbena run -o mr_hugepages=off printenv GLIBC_TUNABLES
}

nesting_adds_nothing() {
	diff <(verbena run env | sort) <(verbena run "$VERBENA_BIN" run env | sort)
}

inner_installation_wins() {
	copy_to inner && passes LD_PRELOAD "$(realpath inner)/lib/verbena/libverbena.so" inner/bin/verbena run
}

runs_through_a_link() {
	ln -s "$VERBENA_BIN" link && equal "$(./link run printenv LD_PRELOAD)" "$library"
}

runs_from() {
	copy_to "$1" && "$1/bin/verbena" run ibv_devinfo >out && has out PORT_ACTIVE &&
		"$1/bin/verbena" env >exports && sh -c '. ./exports; cat /proc/self/maps' >maps &&
		grep -qF "/$1/lib/verbena/libverbena.so" maps
}

refuses_a_path_that_the_loader_splits() {
	copy_to a:b && VERBENA_BIN=a:b/bin/verbena fails 1 'a:b' run true
}

reports_a_missing_library() {
	mkdir -p alone/bin && cp "$VERBENA_BIN" alone/bin &&
		VERBENA_BIN=alone/bin/verbena fails 1 'libverbena\.so: No such file' run true
}

finds_stand_in_programs_first() {
	copy_to standing && mkdir -p standing/lib/verbena/bin && ln -s /bin/false standing/lib/verbena/bin/true &&
		! standing/bin/verbena run true
}

env_quotes_what_it_prints() {
	local odd=$'it\'s $(touch expanded) `touch expanded` "\\\nline'
	ASAN_OPTIONS=$odd verbena env -o wqe.page=16k >exports &&
		equal "$(sh -c '. ./exports; echo "$VERBENA_WQE_PAGE"; printenv ASAN_OPTIONS')" \
			"16K"$'\n'"verify_asan_link_order=0:$odd" &&
		[[ ! -e expanded ]]
}

plain_env_refuses_a_line_break() {
	! ASAN_OPTIONS=$'a\nINJECTED=1' verbena env --plain >out 2>err && has err 'line break' && ! grep INJECTED out
}

variables_are_checked_too() {
	VERBENA_CQE_HOPS=9 fails 2 'cqe\.hops.*0 to 3.*VERBENA_CQE_HOPS' run true &&
		VERBENA_CQE_HOPS=9 passes VERBENA_CQE_HOPS 2 -o cqe.hops=2
}

closed_folder_in_path_is_not_a_find() {
	mkdir -m 0 closed && PATH=$PWD/closed:$PATH fails 127 'command not found' run no-such-command
}

reports_lost_output() {
	! verbena settings >/dev/full 2>err && has err 'No space left'
}

every_setting_is_documented() {
	local key default
	verbena settings | awk 'NR > 1 && !NF { exit } NR > 1 { print $1, $3 }' >keys && has keys '^eqe\.hops 2$' || return
	while read -r key default; do
		has "$tests_dir/../docs/settings.md" "^\| \`$key\` \| \`?$default\`? \|" || return
	done <keys
}

check shows '^verbena [0-9]+\.[0-9]+\.[0-9]+$' --version
check shows '^  settings ' --help
check shows '^Usage: verbena run .*COMMAND' run --help
check shows '--plain' help env
check fails 2 'no command'
check fails 2 "unknown command 'walk'" walk
check fails 2 "unknown option '--fast'" run --fast true
check fails 2 "'--fabric' needs a value" run --fabric
check fails 2 "unexpected argument 'extra'" env extra
check reports_lost_output

check becomes_the_command
check leaves_arguments_alone
check fails 2 'needs a command' run --
check fails 127 "'no-such-command': command not found" run no-such-command
check fails 127 'No such file' run ./no-such-file
check fails 126 'Permission denied' run /etc/passwd
check closed_folder_in_path_is_not_a_find

check passes LD_PRELOAD "$library"
check keeps_the_users_preloads
check asks_malloc_for_huge_pages
check nesting_adds_nothing
check inner_installation_wins
check runs_through_a_link
check runs_from 'with space'
check runs_from "it's"
check refuses_a_path_that_the_loader_splits
check reports_a_missing_library
check finds_stand_in_programs_first

check passes VERBENA_FABRIC red --fabric red
check passes VERBENA_QUIET on --quiet
check passes VERBENA_WQE_BA_PAGE 64K -o wqe.ba_page=4K -o ' WQE.BA-PAGE = 64 KiB '
check fails 2 "unknown setting 'wqe.pages'.*wqe\.page," run -o wqe.pages=4K echo started
check fails 2 "wqe\.page cannot be '3K'.*4K to 128M" run -o wqe.page=3K echo started
check fails 2 'pbl\.hops needs a value.*0 to 3' run -o pbl.hops echo started
check fails 2 "pbl\.hops cannot be ''" run -o pbl.hops= echo started
check fails 2 'cqe\.page cannot be 8K.*4K,64K' run -o cqe.page=8K -o page_sizes=4K,64K echo started
check fails 2 "fabric cannot be '\.\./x'" run --fabric ../x echo started
check fails 2 "cannot be '\?\[2J\?x'" run --fabric $'\e[2J\nx' echo started
check variables_are_checked_too

check env_quotes_what_it_prints
check shows '^VERBENA_FABRIC=red$' env --plain --fabric red
check plain_env_refuses_a_line_break
check shows '^pbl\.ba_page +64K +16K ' settings -o page_sizes=64K
check every_setting_is_documented
