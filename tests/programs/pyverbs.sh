#!/bin/bash
# rdma-core's own test suite, unmodified, without the files for particular vendors' hardware.
source "$(dirname "$0")/lib.bash"

suite=/usr/share/doc/rdma-core/tests
python=/usr/bin/python3 # the one that the distribution's pyverbs is built for
"$python" -c 'import pyverbs' || skip 'python3-pyverbs is not installed'
[[ -d $suite ]] || skip "$suite is missing; dpkg may be set to leave documentation out"

# A test may be skipped only for what a RoCE card without raw Ethernet also lacks, or the host does.
allowed_skips=(
	'tests\.test_(flow|rss_traffic)\.' 'QP type 8 ' '(raw packet|raw) QP' # raw-packet QPs
	'dma-?buf' '/dev/dri/'
	'tests\.test_tag_matching\.'
	'no huge pages of size' 'huge pages of size 2M is not supported'
)

unpack_suite() {
	cp -r "$suite" tests && rm -f tests/test_{mlx5,efa,cuda}* && find tests -name '*.gz' -exec gunzip {} +
}

suite_passes() {
	time_limit=200
	run_client "$python" tests/run_tests.py --dev verbena0 --gid 0 --verbose &&
		has client.log '^Ran [0-9]{3,} tests' '^OK' && return
	grep -vE '\.\.\. ok$' client.log
	return 1
}

# unittest puts a test's name on one line, and its result on the same or a later one.
skips_are_allowed() {
	local IFS='|'
	awk '/^test_.* \(tests\./ { name = $2 } /skipped ["\047]/ { print name, substr($0, index($0, "skipped ")) }' \
		client.log >skips
	equal "$(wc -l <skips)" "$(sed -nE 's/^(OK|FAILED) .*skipped=([0-9]+).*/\2/p' client.log)" &&
		! grep -viE "${allowed_skips[*]}" skips
}

check unpack_suite
check suite_passes
check skips_are_allowed
