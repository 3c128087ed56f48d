/* A requester's timers: when to try a WQE again, and when to give up. */
#pragma once

#include "device/send_wqe.h"

enum { RNR_RETRY_FOREVER = 7 };

/* NEVER for 0. */
uint64_t ack_timeout_ns(unsigned code);
uint64_t rnr_timer_ns(unsigned code);

/* What becomes of a WQE whose attempt was not VERDICT_DONE. True if it has finished, with `*status`;
 * otherwise it has stalled, and has a deadline. */
bool retry_judge(struct agent *agent, struct function *function, struct qp_context *qp,
		 const struct send_work *work, enum verdict verdict, enum ibv_wc_status *status) COLD;

/* Stalls until a lock may have become free. */
void retry_when_free(struct requester *requester);
