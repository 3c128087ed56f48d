#!/bin/bash
# An installation and the Debian package, each away from the build: the main job, manual pages and completion.
source "$(dirname "$0")/lib.bash"
require cmake cpack dpkg-deb dpkg-shlibdeps mandoc ibv_rc_pingpong

build=$(realpath "$(dirname "$VERBENA_BIN")/..")
unset LD_PRELOAD

# CMake writes its list of installed files into the build, which this user may not own.
sed "s|file(WRITE \"$build/|file(WRITE \"$scratch/|" "$build/cmake_install.cmake" >cmake_install.cmake

install_under() {
	cmake --install . --prefix "$1" >install.log
}

unpack_package() {
	cpack --config "$build/CPackConfig.cmake" -B "$scratch" -D "CPACK_INSTALL_CMAKE_PROJECTS=$scratch;verbena;ALL;/" &&
		dpkg-deb --extract verbena_*.deb unpacked
}

package_names_its_dependencies() {
	dpkg-deb --field verbena_*.deb >control && has control '^Package: verbena$' '^Depends: .*libc6.*libjansson4'
}

# On a fabric of its own, so that the daemon is this installation's too.
transfers_from() {
	local prefix=$scratch/$1
	server_prefix=("$prefix/bin/verbena" run --fabric "$VERBENA_FABRIC-$((++fabrics))" --)
	client_prefix=("${server_prefix[@]}")
	pair ibv_rc_pingpong -g 0 -c -n 100 && has client.log '100 iters in' &&
		run_client cat /proc/self/maps && grep -qF "$prefix/lib/verbena/libverbena.so" client.log
}

needs_nothing_of_the_build() {
	! grep -rlF "$build" "$1"
}

# manual_has PAGE PATTERN...
manual_has() {
	local page=unpacked/usr/share/man/man${1##*.}/$1.gz
	mandoc -T lint -W warning "$page" && mandoc -T ascii -O width=300 "$page" | sed 's/.\x08//g' >text &&
		has text "${@:2}"
}

manual_has_every_option() {
	local names command
	for command in $(verbena --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p'); do
		mapfile -t names < <(verbena "$command" --help | sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p')
		manual_has verbena.1 "^ +verbena $command " "${names[@]}" || return
	done
}

manual_has_every_setting() {
	local keys
	mapfile -t keys < <(verbena settings | sed -n '/^$/q; 1!s/ .*//p')
	manual_has verbena-settings.7 '^ +cqe\.ba_page=256K$' "${keys[@]}"
}

# completes_to EXPECTED WORD...: the words after `verbena`, as bash splits them.
completes_to() (
	set +u
	# shellcheck source=/dev/null
	source /usr/share/bash-completion/bash_completion && source unpacked/usr/share/bash-completion/completions/verbena
	COMP_WORDS=("$VERBENA_BIN" "${@:2}")
	COMP_CWORD=$(($# - 1))
	COMP_LINE=${COMP_WORDS[*]}
	COMP_LINE=${COMP_LINE// = /=}
	COMP_POINT=${#COMP_LINE}
	_verbena 2>/dev/null
	equal "$(printf '%s\n' "${COMPREPLY[@]}" | sort -u | xargs)" "$1"
)

fabrics=0
check install_under "$scratch/first"
check transfers_from first
mv first 'moved to a space'
check transfers_from 'moved to a space'
check install_under "$scratch/with space"
check transfers_from 'with space'

check unpack_package
check package_names_its_dependencies
check needs_nothing_of_the_build unpacked
check transfers_from unpacked/usr

check manual_has verbena.1 '^ +-o, --option KEY=VALUE$' '^verbena [0-9]+\.[0-9]+\.[0-9]+ '
check manual_has_every_option
check manual_has_every_setting

check completes_to settings se
check completes_to --fabric run --fa
check completes_to --plain env --fabric red --pl
check completes_to 'cqe.ba_page= cqe.hops= cqe.page=' run -o cqe.
check completes_to ibv_rc_pingpong run -o cqe.hops = 2 --quiet ibv_rc_
check completes_to ibv_rc_pingpong run -- ibv_rc_
