/* The consuming end of an SRQ. A WQE moves from the index queue to the QP that needs it, which holds it
 * until it completes; so QPs finish in any order. */
#pragma once

#include "device/request.h"

static inline uint32_t srq_index(const struct function *function, const struct srq_context *srq)
{
	return (uint32_t)(srq - function->tables->srq);
}

static inline struct queue_record *srq_record(const struct function *function, const struct srq_context *srq)
{
	return &function->tables->records.srq[srq_index(function, srq)];
}

/* Moves the next WQE to the target's QP: VERDICT_DONE, VERDICT_RNR or VERDICT_BUSY. Needs the CQ's lock. */
enum verdict srq_take(struct agent *agent, const struct target *target);

/* Raises the limit event if it is armed and due. With no lock held. */
void srq_check_limit(struct function *function, struct srq_context *srq);
