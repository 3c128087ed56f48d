/* Giving built WQEs to the engine. The caller holds the SQ's lock. */
#pragma once

#include "provider/queues.h"

/* Puts the WQE in the ring, where it waits for the doorbell. */
void wqe_enqueue(struct qp *qp, const struct send_wqe *wqe, uint64_t wr_id);

/* The same, unless the SQ is idle and the engine can carry the WQE out directly: that one needs no slot. */
void wqe_post(struct agent *agent, struct qp *qp, const struct send_wqe *wqe, uint64_t wr_id);

void ring_doorbell_now(struct agent *agent, struct qp *qp);

/* Runs the engine on what has been put in the ring. */
static inline void ring_doorbell(struct agent *agent, struct qp *qp)
{
	if (qp->sq.head != qp->rung)
		ring_doorbell_now(agent, qp);
}
