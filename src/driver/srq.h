/* Making and unmaking SRQs. These calls take the driver lock themselves, and explain. */
#pragma once

#include "fabric/view.h"

struct srq_plan {
	struct ibv_srq_attr attr; /* in and out */
	uint32_t pd;
	uint32_t async_eq;
	uint32_t xrc_domain; /* 0 for a basic SRQ */
	uint32_t cq;
};

int srq_create(struct function *function, struct srq_plan *plan, struct srq_context **srq);

/* Before a QP that completes to `cq` uses the SRQ. */
void srq_add_cq(struct function *function, struct srq_context *srq, uint32_t cq);

/* On return no request is using it, and none will. */
void srq_stop(struct function *function, struct srq_context *srq);
void srq_destroy(struct function *function, struct srq_context *srq);
