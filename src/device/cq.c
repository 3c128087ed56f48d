#include "device/cq.h"

#include "base/sys.h"
#include "device/eq.h"
#include "device/reason.h"

void cq_redo(struct function *function, struct cq_context *cq)
{
	mtr_cursor cursor = 0;
	uint32_t head, index;
	const struct cqe *cqe = cq_peek(function, &cq->ring, &cursor, cq->produced, &head);

	if (!cqe)
		return;

	struct function *home = function_by_number(NUMBER_QP, cq->redo_qpn, &index);

	if (home && (home == function || control_of(home)->is_xrc_domain))
		retire_wqe(qp_at(home, index), head & IBV_WC_RECV, cqe->wqe, cq->redo_psn);
	if (head & CQE_DATA_IN_RING)
		cq->data_produced = cq->redo_data_produced;
	fence_stores();
	__atomic_store_n(&cq->produced, cq->produced + 1, __ATOMIC_RELAXED);
}

void cq_stamp(struct cqe *cqe)
{
	cqe->timestamp_ns = now_ns();
}

static void push_completion_event(struct function *function, const struct cq_context *cq)
{
	eq_push(function, cq->channel,
		(union eqe){.index = cq_index(function, cq), .type = EVENT_COMPLETION});
}

void cq_fire(struct function *function, struct cq_context *cq, bool solicited)
{
	/* Pairs with the fence after arming: either that thread's next poll sees the CQE, or this sees it
	 * armed. */
	fence_publish();

	uint32_t arm = load_relaxed(&cq->arm), least = solicited ? CQ_ARMED_SOLICITED : CQ_ARMED;

	if (arm < least)
		return;

	_Atomic uint64_t *owed = &this_agent->slot->owed_event;

	store_relaxed(owed, (uint64_t)load_relaxed(&function->id) << 32 | cq_index(function, cq));
	while (arm >= least && !atomic_compare_exchange_weak(&cq->arm, &arm, CQ_DISARMED))
		continue;
	if (arm >= least)
		push_completion_event(function, cq);
	store_release(owed, 0);
}

/* How far the agent got is unknown. A second event is harmless, but an entry with no token would hold back
 * the channel's last event for ever. */
void cq_raise_owed_event(uint64_t owed)
{
	struct function *function = owed ? function_find((uint32_t)(owed >> 32)) : NULL;
	struct agent *agent = agent_self();

	if (!function || !agent)
		return;

	const struct cq_context *cq = cq_at(function, (uint32_t)owed);

	agent_begin(agent, SIDE_REMOTE, function, 0);
	fence_publish();
	if (load_acquire(&cq->slot.live) && cq->flags & CQ_HAS_CHANNEL) {
		if (eq_produced(function, cq->channel) !=
		    load_acquire(&eq_at(function, cq->channel)->consumed))
			eq_signal(function, cq->channel);
		push_completion_event(function, cq);
	}
	agent_leave(agent);
}

bool cq_tolerates_overrun(struct agent *agent, struct function *function, struct cq_context *cq)
{
	uint32_t index = cq_index(function, cq);

	if (cq->flags & CQ_IGNORES_OVERRUN)
		return true;
	if (!atomic_exchange(&cq->overrun, true)) {
		agent_blame(agent, "CQ %u overran: it holds %u completions, and one more came before a poll",
			    index, cq->capacity);
		eq_push(function, cq->async_eq,
			(union eqe){.index = index,
				    .type = IBV_EVENT_CQ_ERR,
				    .reason = reason_store(function, agent)});
	}
	return because(agent, false, "cannot complete, as CQ %u has overrun its %u entries", index,
		       cq->capacity);
}

void cq_finish_dead_commit(struct agent *agent, struct function *function, struct cq_context *cq)
{
	uint32_t holder = load_relaxed(&cq->lock);

	if (holder && !agent_alive(holder) && cq_trylock(agent, function, cq))
		shared_unlock(&cq->lock);
}

void cq_recover(struct agent *agent, struct function *function, struct cq_context *cq)
{
	mtr_cursor cursor = 0;
	uint32_t head;

	cq_finish_dead_commit(agent, function, cq);
	if (cq->flags & CQ_HAS_CHANNEL &&
	    cq_peek(function, &cq->ring, &cursor, load_acquire(&cq_record(function, cq)->consumed), &head))
		cq_fire(function, cq, true);
}
