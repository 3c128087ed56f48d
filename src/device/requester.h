/* The requester: runs an SQ's WQEs in order, each to its completion. The thread that posts does this, and
 * needs no lock for it, until a WQE has to wait; then it hands the QP over (see handover.h). */
#pragma once

#include "device/send_wqe.h"

/* What came of one attempt at the oldest WQE. */
enum step { STEP_DONE, STEP_AGAIN, STEP_STALLED, STEP_IDLE };

/* The wire lies above the engine, and enters here how a QP that is on_wire makes its attempts. */
typedef enum step attempt_function(struct agent *agent, struct function *function, struct qp_context *qp);
extern attempt_function *_Atomic attempt_on_wire;

/* Ends an attempt: completes the WQE, fails it or stalls it, as the verdict demands. */
enum step requester_conclude(struct agent *agent, struct function *function, struct qp_context *qp,
			     struct send_work *work, enum verdict verdict);

/* The whole attempt, for a WQE that sends nothing: a local one, or one whose fetch has given a `status`. */
enum step requester_keep_at_home(struct agent *agent, struct function *function, struct qp_context *qp,
				 struct send_work *work, enum ibv_wc_status status) COLD;

/* The SQ doorbell. The caller has published sends_posted, and keeps the QP's other posters out. */
void requester_ring(struct agent *agent, struct function *function, struct qp_context *qp);

/* For anyone: goes on with a QP that has been handed over. False if someone else is doing so. */
bool requester_try_resume(struct agent *agent, struct function *function, struct qp_context *qp);

/* The same for the holder of the requester's lock, which it lets go. */
void requester_resume(struct agent *agent, struct function *function, struct qp_context *qp);

/* For the driver, which keeps posters out: stops all others from running the SQ meanwhile. Releasing runs
 * whatever has become due. */
void requester_acquire(struct agent *agent, struct qp_context *qp);
void requester_release(struct agent *agent, struct function *function, struct qp_context *qp);

/* Forgets the WQE in progress. */
void requester_clear_progress(struct requester *requester);

/* The first WQE that has not begun. One that has stalled has. */
static inline uint32_t requester_started(const struct qp_context *qp)
{
	uint32_t in_flight =
		qp->on_wire && is_reliable(qp->type) ? qp->wire.requester.started - qp->requester.done : 0;

	return qp->requester.done +
	       (in_flight - 1 < MAX_WQES ? in_flight : qp->requester.stall != STALL_NONE);
}
