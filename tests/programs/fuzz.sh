#!/bin/bash
# A short run of each fuzz target, from a fixed seed. `make fuzz` makes the long one.
source "$(dirname "$0")/lib.bash"
require clang

check "$tests_dir/../scripts/fuzz.sh" . -seed=1 -runs=50000
