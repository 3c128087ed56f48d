/* The consuming end of an SRQ. A WQE moves from the index queue to the QP that needs it, which holds it
 * until it completes; so QPs finish in any order. */
#pragma once

#include "device/mtr.h"
#include "device/request.h"
#include "device/shared_lock.h"

static inline uint32_t srq_index(const struct function *function, const struct srq_context *srq)
{
	return (uint32_t)(srq - function->tables->srq);
}

static inline struct queue_record *srq_record(const struct function *function, const struct srq_context *srq)
{
	return &function->tables->records.srq[srq_index(function, srq)];
}

/* Finishes what a dead holder of the SRQ's lock left. */
void srq_redo_take(struct srq_context *srq) COLD;

/* Moves the next WQE to the target's QP: VERDICT_DONE, VERDICT_RNR or VERDICT_BUSY. Needs the CQ's lock. */
static HOT_INLINE enum verdict srq_take(struct agent *agent, const struct target *target)
{
	struct srq_context *srq = target->srq;
	struct responder *responder = &target->qp->responder;
	struct receive_cursor *cursor = &srq->receive;
	enum lock_result locked = LOCK_TAKEN;

	/* While all of its QPs complete to one CQ, that CQ's lock keeps others out. */
	if (likely(load_relaxed(&srq->only_cq) != SRQ_MANY_CQS && !load_relaxed(&srq->lock)))
		store_relaxed(&srq->lock, agent->id);
	else
		locked = shared_trylock(&srq->lock, agent);

	if (unlikely(locked == LOCK_BUSY))
		return VERDICT_BUSY;
	if (unlikely(locked == LOCK_TAKEN_FROM_DEAD))
		srq_redo_take(srq);

	uint32_t n = cursor->consumed;

	if ((int32_t)(cursor->known_posted - n) <= 0)
		cursor->known_posted = load_acquire(&srq_record(target->function, srq)->receives_posted);
	if (cursor->known_posted == n) {
		shared_unlock(&srq->lock);
		return VERDICT_RNR;
	}

	uint32_t wqe = *(uint32_t *)mtr_aligned_entry(target->function, &srq->indices, &srq->index_cursor, n,
						      sizeof(wqe));

	srq->taker = target->qp->qpn;
	responder->held_srqn = srq->number;
	store_release(&responder->held,
		      ((struct held_wqe){(uint32_t)low_bits(wqe, srq->wqes.depth_shift) + 1, n + 1}));
	fence_stores();
	cursor->consumed = n + 1;
	shared_unlock(&srq->lock);
	return VERDICT_DONE;
}

/* Raises the limit event if it is due. With no lock held. */
void srq_check_limit(struct function *function, struct srq_context *srq);
