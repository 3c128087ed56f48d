/* Why a request on the wire failed. A NAK carries no cause, so across hosts these say what one end can know;
 * within the host they say what the direct link would. Each sets agent->cause. */
#pragma once

#include "device/request.h"

/* For a WQE that has drawn a NAK, or whose response could not be stored. */
void blame_refusal(struct agent *agent, struct function *function, const struct qp_context *qp,
		   const struct send_wqe *wqe, enum verdict verdict) COLD;

/* For one that has run out of retries. */
void blame_silence(struct agent *agent, struct qp_context *qp) COLD;

/* For a responder: leaves agent->cause with the requester, which is in this fabric. */
void blame_for_peer(struct agent *agent, const struct qp_context *qp) COLD;
