/* MRs other than an endpoint's own. In these calls p.a is the owner, in this process, and p.b its peer. */
#pragma once

#include "traffic.h"

/* A stretch of an MR or a window, as requests name it. */
struct target {
	uint32_t rkey;
	uint64_t address;
	uint32_t length;
};

#define TARGET(rkey, address, length) ((struct target){rkey, (uintptr_t)(address), length})

/* The peer writes a new pattern, which appears at `memory`, and reads another back from there. */
#define expect_reachable(p, target, memory) STEP(reach_target(p, target, memory))
/* The peer's request fails with a remote access error. The QPs are connected again. */
#define expect_denied(p, opcode, target) STEP(miss_target(p, opcode, target))

void reach_target(struct pair p, struct target target, void *memory);
void miss_target(struct pair p, enum ibv_wr_opcode opcode, struct target target);

/* Private memory that starts at a multiple of 16 MiB, the largest page of an MR. */
uint8_t *aligned_memory(size_t bytes);

/* Puts a part of a file in place of what is at `address`. */
void map_file_at(void *address, size_t bytes, int fd, size_t offset);
int memfd_of(size_t bytes);

/* Sets "PBL_HOPS=1 PAGE_SIZES=4K" as VERBENA_ variables, or with `on` false removes them. A process reads
 * them at its first verb. */
void use_settings(const char *assignments, bool on);
