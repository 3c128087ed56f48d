/* The receive queue's side of the responder: taking a WQE from an RQ or SRQ, filling it and completing it.
 * All of it happens under the lock of the CQ, which is let go for any long copy. */
#pragma once

#include "device/request.h"

/* Carries out a send, or completes a write with immediate whose data is in place. */
enum verdict receive_message(struct agent *agent, const struct target *target, struct request *request);

/* A hint, with no lock taken. */
bool receive_is_posted(const struct target *target);

/* Completes the next receive, if there is one, with an error whose reason is agent->cause. */
bool receive_fail(struct agent *agent, const struct target *target, enum ibv_wc_status status);

/* Flushes the receives of a QP in the error state. False if that must be tried again later. */
bool receive_flush(struct agent *agent, const struct target *target);
