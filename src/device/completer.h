/* Ending an SQ's oldest WQE: its CQE, and what an error does to its QP. */
#pragma once

#include "device/send_wqe.h"

/* Retires WQE `done`, with a CQE if it is signalled or has failed. False if the CQ is locked: the WQE is
 * then `finished`, and stalled. */
bool send_complete(struct agent *agent, struct function *function, struct qp_context *qp,
		   const struct send_wqe *wqe, enum ibv_wc_status status, uint32_t reason);

/* The same for an error, which also changes the QP's state. With no `reason`, agent->cause is it. */
bool send_fail(struct agent *agent, struct function *function, struct qp_context *qp,
	       const struct send_wqe *wqe, enum ibv_wc_status status, uint32_t reason) COLD;
