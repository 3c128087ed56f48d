#!/bin/bash
# Usage: stress.sh BUILD THREAD_SANITIZED_BUILD
# Runs the long form of the tests that race, then the threaded tests under ThreadSanitizer.
set -uo pipefail

export VERBENA_FABRIC=stress-$$ TEST_SEED=${TEST_SEED:-$RANDOM}
failed=()

# run_tests BUILD NAME...: prints each test's figures and failures.
run_tests() {
	local build=$1 name
	shift
	for name; do
		echo "== $build/tests/verbs/$name"
		"$build/bin/verbena" run "$build/tests/verbs/$name" 2>&1 | sed -E '/^\[( RUN|  *OK|=)/d' ||
			failed+=("$build/tests/verbs/$name")
	done
}

echo "TEST_SEED=$TEST_SEED"
TEST_STRESS=1 run_tests "$1" kills scribble revocation peers forks threads order channels model limits scale
echo 'With --wire:'
TEST_STRESS=1 VERBENA_WIRE=on run_tests "$1" model
echo 'Under ThreadSanitizer:'
TSAN_OPTIONS=halt_on_error=1 run_tests "$2" threads forks channels events srq

if ((${#failed[@]})); then
	echo "Failed with TEST_SEED=$TEST_SEED: ${failed[*]}"
	exit 1
fi
echo "Every stress test passed"
