/* Making, resizing and unmaking CQs. These calls take the driver lock themselves, and explain. */
#pragma once

#include "fabric/view.h"

struct cq_plan {
	int64_t entries;
	uint8_t flags; /* as in struct cq_context */
	uint32_t channel;
	uint32_t async_eq;
};

int cq_create(struct function *function, const struct cq_plan *plan, struct cq_context **cq);

/* The caller keeps polls out. Afterwards the consumer index is 0. */
int cq_resize(struct function *function, struct cq_context *cq, int64_t entries);

/* No queue uses it any longer. */
void cq_destroy(struct function *function, struct cq_context *cq);
