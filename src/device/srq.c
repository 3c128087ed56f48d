#include "device/srq.h"

#include "device/eq.h"
#include "device/mtr.h"
#include "device/shared_lock.h"

/* The move commits when the QP's `held` is set. */
static COLD void redo_take(struct srq_context *srq)
{
	uint32_t index;
	struct function *home = function_by_number(NUMBER_QP, srq->taker, &index);
	const struct responder *taker = home ? &qp_at(home, index)->responder : NULL;

	if (taker && taker->held_srqn == srq->number &&
	    load_relaxed(&taker->held).taken_until == srq->receive.consumed + 1)
		srq->receive.consumed++;
}

enum verdict srq_take(struct agent *agent, const struct target *target)
{
	struct srq_context *srq = target->srq;
	struct responder *responder = &target->qp->responder;
	struct receive_cursor *cursor = &srq->receive;
	enum lock_result locked = shared_trylock(&srq->lock, agent);

	if (unlikely(locked == LOCK_BUSY))
		return VERDICT_BUSY;
	if (unlikely(locked == LOCK_TAKEN_FROM_DEAD))
		redo_take(srq);

	uint32_t n = cursor->consumed;

	if ((int32_t)(cursor->known_posted - n) <= 0)
		cursor->known_posted = load_acquire(&srq_record(target->function, srq)->receives_posted);
	if (cursor->known_posted == n) {
		shared_unlock(&srq->lock);
		return VERDICT_RNR;
	}

	uint32_t wqe = *(uint32_t *)mtr_entry(target->function, &srq->indices, &srq->index_cursor, n);

	srq->taker = target->qp->qpn;
	responder->held_srqn = srq->number;
	store_release(&responder->held,
		      ((struct held_wqe){(uint32_t)low_bits(wqe, srq->wqes.depth_shift) + 1, n + 1}));
	fence_stores();
	cursor->consumed = n + 1;
	shared_unlock(&srq->lock);
	return VERDICT_DONE;
}

void srq_check_limit(struct function *function, struct srq_context *srq)
{
	uint32_t limit = load_relaxed(&srq->limit);
	uint32_t consumed = srq->receive.consumed;

	if (likely(!limit) || (int32_t)(srq->receive.known_posted - consumed) >= (int32_t)limit)
		return;
	if (load_acquire(&srq_record(function, srq)->receives_posted) - consumed < limit &&
	    atomic_compare_exchange_strong(&srq->limit, &limit, 0))
		eq_push(function, srq->async_eq,
			(union eqe){.index = srq_index(function, srq), .type = IBV_EVENT_SRQ_LIMIT_REACHED});
}
