# Short names for the everyday jobs. CMake does the building.
#
#   make             builds build/bin/verbena
#   make run         shows a transfer between two processes
#   make test        runs every test, then the C tests under sanitizers
#   make stress      runs the long form of the race and scale tests, and ThreadSanitizer
#   make fuzz        runs each fuzz target for FUZZ_SECONDS
#   make interop     tests against Linux Soft-RoCE in an emulated guest
#   make lint        runs the static checks; FILES="src/cli" narrows them
#   make bench       measures speed against its targets; ROWS="basics ud-*" picks groups and rows
#   make figures     measures every group, or those in ROWS, and updates docs/performance.md
#   make install     installs under PREFIX; `make uninstall` undoes it
#   make package     builds build/verbena_*.deb
#
# Each job first installs any Debian packages that it lacks.

SHELL := bash
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 600
SANITIZERS := address,undefined
MAKEFLAGS += --no-print-directory

# $(call configure,FOLDER,CMAKE_OPTIONS) and $(call build,FOLDER,TARGET,CMAKE_OPTIONS)
configure = cmake -S . -B "$1" --log-level=WARNING --no-warn-unused-cli -DCMAKE_RULE_MESSAGES=OFF \
	-DCMAKE_TARGET_MESSAGES=OFF $(CMAKE_OPTIONS) $2 >/dev/null
build = $(call configure,$1,$3) && echo "Building $2 in $1" && cmake --build "$1" -j $(JOBS) --target $2

.PHONY: all run tests test stress fuzz interop lint benchmarks bench figures install uninstall package clean

all:
	@scripts/install-packages.sh build
	@$(call build,$(BUILD),product)

run:
	@scripts/install-packages.sh build run
	@$(call build,$(BUILD),product)
	@scripts/demo.sh "$(BUILD)/bin/verbena"

tests:
	@$(call build,$(BUILD),all)

test:
	@scripts/install-packages.sh build run test
	@$(call build,$(BUILD),all)
	@$(call build,$(BUILD)/sanitize,all,-DVERBENA_SANITIZE=$(SANITIZERS))
	@scripts/test.sh "$(BUILD)" "$(BUILD)/sanitize"

stress:
	@scripts/install-packages.sh build test
	@$(call build,$(BUILD),all)
	@$(call build,$(BUILD)/thread,all,-DVERBENA_SANITIZE=thread)
	@scripts/stress.sh "$(BUILD)" "$(BUILD)/thread"

fuzz:
	@scripts/install-packages.sh build test
	@scripts/fuzz.sh "$(BUILD)/fuzz" -max_total_time=$(FUZZ_SECONDS)

interop:
	@scripts/install-packages.sh build run test soft-roce
	@$(call build,$(BUILD),product)
	@tests/interop/soft-roce.sh "$(BUILD)/bin/verbena"

lint:
	@scripts/install-packages.sh build lint
	@$(call configure,$(BUILD)/lint,-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF)
	@scripts/lint.sh "$(BUILD)/lint" $(FILES)

benchmarks:
	@scripts/install-packages.sh build run bench
	@$(call build,$(BUILD),benchmarks)

bench: benchmarks
	@set -f; bench/run.sh "$(BUILD)" $(ROWS)

figures: benchmarks
	@set -f; bench/publish.sh "$(BUILD)" $(ROWS)

# Only some shells expand the ~ of PREFIX=~/.local.
install: export PREFIX := $(PREFIX)
install: all
	@umask 022; cmake --install "$(BUILD)" --prefix "$${PREFIX/#\~\//$$HOME/}"

uninstall:
	xargs -d '\n' rm -fv -- <"$(BUILD)/install_manifest.txt"

package: all
	@scripts/install-packages.sh package
	@cpack --config "$(BUILD)/CPackConfig.cmake" -B "$(BUILD)"

clean:
	rm -rf "$(BUILD)"
