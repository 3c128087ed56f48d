/* Making and unmaking QPs. These calls take the driver lock themselves, and explain. */
#pragma once

#include "fabric/view.h"

struct qp_plan {
	enum ibv_qp_type type;
	struct ibv_qp_cap cap; /* within the device's limits */
	uint32_t pd;
	uint32_t send_cq;
	uint32_t recv_cq;
	uint32_t srq; /* 1 + its index */
	uint32_t async_eq;
	bool signal_all;
	bool blocks_own_multicast;
};

/* The QP's real capacities are in its `attr.cap`. */
int qp_create(struct function *function, const struct qp_plan *plan, struct qp_context **qp);

/* For a QP in RESET. `quiet` is what its reset said. */
void qp_destroy(struct function *function, struct qp_context *qp, bool quiet);
