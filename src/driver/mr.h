/* Memory regions, each named by its index in the table of keys. These calls take the driver lock
 * themselves. A failure changes nothing, and explains. */
#pragma once

#include "fabric/view.h"

struct mr_request {
	uint32_t pd;
	uint32_t access;  /* enum ibv_access_flags */
	uint64_t address; /* in this process; for device memory, the offset in it */
	uint64_t length;
	uint64_t iova; /* what requests call the first byte */
};

int mr_register(struct function *function, struct mr_request request, uint32_t *index);
int mr_register_dm(struct function *function, uint32_t dm, struct mr_request request, uint32_t *index);
int mr_register_null(struct function *function, uint32_t pd, uint32_t *index);

/* Takes from `request` what `changes` (enum ibv_rereg_mr_flags) names. The keys stay. */
int mr_reregister(struct function *function, uint32_t index, unsigned changes, struct mr_request request);

/* On return nothing touches its memory. EBUSY while windows are bound to it. */
int mr_deregister(struct function *function, uint32_t index);

/* NULL unless an MR has that index. Silent. */
const struct key_context *mr_find(const struct function *function, uint32_t index);

/* Checks a range of an on-demand MR, and brings its pages in as advised. Only with `wait` is it an error
 * that they cannot be. */
int mr_prefetch(struct function *function, uint32_t pd, enum ibv_advise_mr_advice advice, bool wait,
		const struct ibv_sge *range);
