/* Device memory: blocks of the function's heap, which every peer has mapped. These calls take the driver
 * lock themselves, and explain. */
#pragma once

#include "fabric/view.h"

/* The block is zeroed. ENOMEM once the function's blocks would pass MAX_DM_BYTES. */
int dm_alloc(struct function *function, uint64_t length, uint32_t *index);

/* EBUSY while it has MRs. */
int dm_free(struct function *function, uint32_t index);

/* EINVAL unless the block exists and has that range. */
int dm_check_range(struct function *function, uint32_t index, uint64_t offset, uint64_t length);
