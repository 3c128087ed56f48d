#!/bin/bash
# Real programs in bare or locked-down surroundings, and `verbena doctor`.
# shellcheck disable=SC2016,SC2317 # inner shells expand their own variables; `check` calls the functions
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"
require ibv_rc_pingpong ibv_devinfo make gcc git python3 valgrind

fabrics=0

# pingpong_under COMMAND...: both sides run under the command, which ends by running its arguments. Each
# case has a new fabric, so that the daemon starts there too.
pingpong_under() {
	local fabric=$VERBENA_FABRIC-$((++fabrics))
	local server_prefix=("$@" "$VERBENA_BIN" run --fabric "$fabric" --)
	local client_prefix=("${server_prefix[@]}")
	pair ibv_rc_pingpong -g 0 -c -e -n 50 -s 100000
}

check pingpong_under env -i PATH="$PATH"
check pingpong_under env HOME=/nonexistent TMPDIR=/nonexistent XDG_RUNTIME_DIR=/nonexistent

# with_mounts SETUP COMMAND...: runs the command with mounts of its own, which SETUP changes.
with_mounts=(unshare --user --map-root-user --mount sh -ec 'eval "$0"; exec "$@"')
full_shm='mount -t tmpfs -o size=4k none /dev/shm'
read_only='mount -t tmpfs -o ro none /dev/shm; mount -o remount,bind,ro /
	mount --bind /tmp /tmp; mount -o remount,bind,ro /tmp'

# port_state SETUP: reads one of the device's sysfs entries.
port_state() {
	"${with_mounts[@]}" "$1" "$VERBENA_BIN" run --fabric "$VERBENA_FABRIC-${#1}" -- \
		cat /sys/class/infiniband/verbena0/ports/1/state 2>&1
}

if "${with_mounts[@]}" true true 2>/dev/null; then
	check pingpong_under "${with_mounts[@]}" "$full_shm"
	check pingpong_under "${with_mounts[@]}" "$read_only"
	check equal "$(port_state "$full_shm")" '4: ACTIVE'
	check has <(port_state "$read_only") '^verbena: .*writable /dev/shm or /tmp'
else
	echo "cannot run the cases with mounts: user namespaces are not allowed"
fi

leaves_no_files() {
	mkdir empty && (cd empty && HOME=$PWD TMPDIR=$PWD verbena run ibv_devinfo >/dev/null) &&
		equal "$(ls -A empty)" ""
}
check leaves_no_files

# A daemon that kept the pipe would hold `cat` until it exits.
does_not_hold_a_pipe() {
	local fabric=$VERBENA_FABRIC-pipe
	verbena run --fabric "$fabric" ibv_devinfo 2>&1 7>&1 | cat >/dev/null
	grep -q "@verbena/.*/$fabric\$" /proc/net/unix
}
check does_not_hold_a_pipe

check prints 'PORT_ACTIVE' env VERBENA_FABRIC="$VERBENA_FABRIC-vg" valgrind -q --error-exitcode=9 ibv_devinfo

# build FOLDER [PREFIX]...: a small project is generated, compiled, run and committed.
build() {
	mkdir "$1"
	cat >"$1/Makefile" <<-'END'
		all: hello ; ./hello > greeting && git init -q . && git add hello.c hello greeting && git write-tree
		hello: hello.c ; gcc -O2 -o $@ $<
		hello.c: ; python3 -c 'print("int puts(const char *); int main(void) { return puts(\"hi\") < 0; }")' > $@
	END
	(cd "$1" && "${@:2}" make -j2 >"../$1.log" 2>&1) && return
	cat "$1.log"
	return 1
}

builds_the_same() {
	local fabric=$VERBENA_FABRIC-build
	build plain && build under "$VERBENA_BIN" run --fabric "$fabric" -- && diff plain.log under.log &&
		! grep "@verbena/.*/$fabric\$" /proc/net/unix
}
check builds_the_same

doctor_examines_the_machine() {
	verbena doctor >doctor.log 2>&1 && unexplained doctor.log &&
		has doctor.log '^device +ok +verbena0 opens; GID 0 is ::ffff:' '^copy path +(ok|limited) ' \
			'^huge pages +(ok|limited) ' '^socket buffers +(ok|limited) +up to [0-9]+ '
}
check doctor_examines_the_machine

doctor_gives_remedies() {
	prlimit --nofile=200 taskset -c "$(usable_cpus | head -n 1)" "$VERBENA_BIN" doctor >doctor.log &&
		has doctor.log '^limits +limited +200 descriptors' 'Remedy: ulimit -n 1024' '^cores +limited +1,'
}
check doctor_gives_remedies

doctor_fails_where_the_device_cannot_work() {
	! prlimit --fsize=1000000 "$VERBENA_BIN" doctor --fabric "$VERBENA_FABRIC-fs" >doctor.log 2>&1 &&
		has doctor.log '^device +BROKEN' '^verbena: .*ulimit -Hf'
}
check doctor_fails_where_the_device_cannot_work
