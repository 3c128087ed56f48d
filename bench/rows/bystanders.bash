# shellcheck shell=bash
# What `verbena run` costs programs that use no RDMA.
only_on_request

# compile [PREFIX]...: a shell starts the compiler on each of a folder's files.
compile() {
	# shellcheck disable=SC2016 # the inner shell expands it
	wall_time "$@" sh -ec 'for file in src/fabric/*.c; do cc -O2 -D_GNU_SOURCE -DABI_FINGERPRINT=0 -Isrc -c -o /dev/null $file; done'
}

figure compile_under ms compile "${build:?}/bin/verbena" run --
figure compile_plain ms compile

row compile compile_under compile_plain at-most 1.03
