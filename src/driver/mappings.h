/* What this process has mapped at an address, as the kernel tells it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct mapping {
	uint64_t start, end;
	uint64_t file_offset;
	uint64_t device, inode; /* 0 in anonymous memory */
	bool readable, writable, shared;
	char name[PATH_MAX];
};

/* Starts as zeros, and serves addresses in ascending order. */
struct mapping_reader {
	FILE *text; /* /proc/self/maps, on kernels that cannot be asked about one address */
};

/* EFAULT where nothing is mapped. The process must have joined its fabric. Silent. */
int mapping_at(struct mapping_reader *reader, uint64_t address, struct mapping *mapping);
void mapping_reader_close(struct mapping_reader *reader);
