/* A QP's way into the error state, and its asynchronous events. */
#pragma once

#include "device/agent.h"

/* `agent` gives the reason, or is NULL for an event that needs none. */
void qp_raise(struct agent *agent, struct function *home, struct qp_context *qp, enum ibv_event_type type);

/* False if the QP was there already, or in RESET. */
bool qp_set_error(struct function *home, struct qp_context *qp);

/* Flushes the posted receives now if their CQ can be locked, and otherwise has the daemon do it. The agent
 * enters their function on the remote side. */
void qp_flush_receives(struct agent *agent, struct function *home, struct qp_context *qp);

/* Has the daemon flush both queues. */
void qp_flush_later(struct function *home, struct qp_context *qp);

/* What follows qp_set_error() when the program did not ask for it, and so may be posting meanwhile. */
void qp_flush_after_error(struct agent *agent, struct function *home, struct qp_context *qp);

/* All of the above, with agent->cause as the reason. */
void qp_fail(struct agent *agent, struct function *home, struct qp_context *qp, enum ibv_event_type type);
