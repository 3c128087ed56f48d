/* The requester: runs an SQ's WQEs in order, each to its completion. The thread that posts does this, and
 * needs no lock for it, until a WQE has to wait; then it hands the QP over (see handover.h). */
#pragma once

#include "device/agent.h"

/* The SQ doorbell. The caller has published sends_posted, and keeps the QP's other posters out. */
void requester_ring(struct agent *agent, struct function *function, struct qp_context *qp);

/* For anyone: goes on with a QP that has been handed over. False if someone else is doing so. */
bool requester_try_resume(struct agent *agent, struct function *function, struct qp_context *qp);

/* For the driver, which keeps posters out: stops all others from running the SQ meanwhile. Releasing runs
 * whatever has become due. */
void requester_acquire(struct agent *agent, struct qp_context *qp);
void requester_release(struct agent *agent, struct function *function, struct qp_context *qp);

/* Forgets the WQE in progress. */
void requester_clear_progress(struct requester *requester);

/* The first WQE that has not begun. One that has stalled has. */
static inline uint32_t requester_started(const struct qp_context *qp)
{
	return qp->requester.done + (qp->requester.stall != STALL_NONE);
}
