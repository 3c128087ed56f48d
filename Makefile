# Short names for the everyday jobs. CMake does the building.

BUILD ?= build
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory

.PHONY: all tests clean

all:
	@cmake -S . -B $(BUILD) --log-level=WARNING
	@cmake --build $(BUILD) -j $(JOBS) --target product

tests:
	@cmake -S . -B $(BUILD) --log-level=WARNING
	@cmake --build $(BUILD) -j $(JOBS)

clean:
	rm -rf $(BUILD)
