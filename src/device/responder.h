/* The responder: the checks and effects of a request that has reached its QP in sequence. Both links end
 * here. A failure that a card would answer with a NAK moves a reliable QP to the error state. */
#pragma once

#include "device/request.h"
#include "device/scatter.h"

/* The agent has entered the QP's function on the remote side, and seen that the QP accepts requests. */
enum verdict respond(struct agent *agent, struct function *home, struct qp_context *qp,
		     struct request *request);

/* For a link that finds a request malformed: agent->cause says how. Gives the verdict back. */
enum verdict responder_refuse(struct agent *agent, struct function *home, struct qp_context *qp,
			      const struct request *request, enum verdict verdict) COLD;

/* Moves the agent from an XRC domain's function to that of the SRQ which a request names. Blames. */
bool responder_enter_xrc_srq(struct agent *agent, struct function *domain, struct qp_context *qp,
			     uint32_t srqn, struct target *target);

/* Raises IBV_EVENT_COMM_EST at the first request that a QP in RTR gets. */
void responder_note_traffic(struct function *home, struct qp_context *qp);

static inline enum verdict verdict_of_drain(enum drain_result result)
{
	return result == DRAINED ? VERDICT_DONE : result == DRAIN_BUSY ? VERDICT_BUSY : VERDICT_STALE;
}

/* `from_responder` says which way the bytes went. */
enum verdict verdict_of_transfer(enum transfer_result result, bool from_responder);
