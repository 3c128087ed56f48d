/* Binding and invalidating memory windows. These never wait long: VERDICT_BUSY means that someone still
 * uses the old binding, and each can be repeated. VERDICT_INVALID_REQUEST blames. */
#pragma once

#include "device/request.h"

/* The agent is in the QP's function, on the local side. */
enum verdict window_bind(struct agent *agent, const struct qp_context *qp, const struct send_wqe *wqe);

/* For a QP with this PD and number, in the function that the agent is in on `side`. */
enum verdict window_invalidate(struct agent *agent, enum side side, uint32_t pd, uint32_t qpn, uint32_t rkey);

/* For the driver: revokes the window, however long that takes, and lets go of its MR. */
void window_unbind(struct function *function, uint32_t index);
