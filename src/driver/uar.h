/* The device memory that a provider maps, named by mmap keys: a command in bits 15:8, and an index in bits
 * 63:16 and 7:0. */
#pragma once

#include "fabric/view.h"

enum uar_command { UAR_REGULAR, UAR_DEVICE_MEMORY /* the index is the allocation's */ };
enum uar_regular_index { UAR_CONTROL_PAGE, UAR_DOORBELL_RECORDS };

static inline uint64_t uar_key(enum uar_command command, uint64_t index)
{
	return (index & 0xff) | (uint64_t)command << 8 | (index >> 8) << 16;
}

static inline unsigned uar_key_command(uint64_t key)
{
	return key >> 8 & 0xff;
}

static inline uint64_t uar_key_index(uint64_t key)
{
	return (key >> 16) << 8 | (key & 0xff);
}

/* Resolves a key to its range of the function. EINVAL for an unknown command or index, or a length past
 * the range's. Explains. */
int uar_map(struct function *function, uint64_t key, uint64_t length, void **mapping);
