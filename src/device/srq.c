#include "device/srq.h"

#include "device/eq.h"

/* The move commits when the QP's `held` is set. */
void srq_redo_take(struct srq_context *srq)
{
	uint32_t index;
	struct function *home = function_by_number(NUMBER_QP, srq->taker, &index);
	const struct responder *taker = home ? &qp_at(home, index)->responder : NULL;

	if (taker && taker->held_srqn == srq->number &&
	    load_relaxed(&taker->held).taken_until == srq->receive.consumed + 1)
		srq->receive.consumed++;
}

void srq_check_limit(struct function *function, struct srq_context *srq)
{
	uint32_t limit = load_relaxed(&srq->limit);
	uint32_t consumed = srq->receive.consumed;

	if ((int32_t)(srq->receive.known_posted - consumed) >= (int32_t)limit)
		return;
	if (load_acquire(&srq_record(function, srq)->receives_posted) - consumed < limit &&
	    atomic_compare_exchange_strong(&srq->limit, &limit, 0))
		eq_push(function, srq->async_eq,
			(union eqe){.index = srq_index(function, srq), .type = IBV_EVENT_SRQ_LIMIT_REACHED});
}
