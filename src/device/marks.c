#include "device/marks.h"

#include "base/sys.h"
#include "device/cq.h"
#include "device/direct.h"
#include "device/requester.h"

/* While a program's polls end its holds, their order depends on the seed alone; so a hold is patient. Each
 * one that has to expire shows that the program waits in another way, and shortens the next. */
enum { LONGEST_HOLD_NS = 20 * NS_PER_MS, MAX_IMPATIENCE = 64, IMPATIENCE_PER_HALVING = 8 };

static struct send_wqe *wqe_in_ring(struct function *function, const struct qp_context *qp, uint32_t n)
{
	mtr_cursor cursor = 0;

	return mtr_entry(function, &qp->sq, &cursor, n);
}

uint32_t marks_take(struct function *function, struct qp_context *qp, uint32_t n)
{
	static const uint32_t order[] = {WQE_CARRIED_OUT, WQE_HOLD, WQE_FORCED_STATUS, WQE_OVERTAKEN,
					 WQE_HOLD_COMPLETION};
	struct send_wqe *wqe = wqe_in_ring(function, qp, n);

	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		uint32_t mark = wqe->head & order[i];

		wqe->head &= ~mark;
		if (mark)
			return mark;
	}
	return 0;
}

void marks_add(struct function *function, struct qp_context *qp, uint32_t n, uint32_t marks)
{
	wqe_in_ring(function, qp, n)->head |= marks;
}

/* Nothing may take effect behind a request that is going to be refused. */
static bool peer_allows_read(struct agent *agent, const struct qp_context *qp, const struct send_wqe *read)
{
	const struct qp_context *peer = direct_enter(agent, qp->dest_qpn);

	if (!peer || !(peer->attr.qp_access_flags & IBV_ACCESS_REMOTE_READ) || !peer->attr.max_dest_rd_atomic)
		return false;

	struct key_use use = {SIDE_REMOTE, peer->pd, peer->qpn, AS_RKEY | IBV_ACCESS_REMOTE_READ};
	struct data_segment range = {read->length, read->remote.rkey, read->remote.address};
	struct buffer memory;

	return buffer_check(agent, &memory, use, &range, 1);
}

bool marks_fetch_overtaker(struct agent *agent, struct function *function, struct qp_context *qp,
			   struct send_work *work)
{
	uint32_t read = qp->requester.done;

	if (qp->type != IBV_QPT_RC || load_relaxed(&qp->state) != IBV_QPS_RTS ||
	    load_acquire(&qp_record(function, qp)->sends_posted) == read + 1)
		return false;

	struct send_wqe *next = wqe_in_ring(function, qp, read + 1);

	if ((uint8_t)next->head > OP_SEND_IMM || next->head & (WQE_FENCE | WQE_FORCED_STATUS))
		return false;
	wqe_in_ring(function, qp, read)->head &= ~WQE_MARKS;
	next->head &= ~WQE_MARKS;
	return !send_wqe_fetch(agent, function, qp, read, work) && peer_allows_read(agent, qp, &work->wqe) &&
	       !send_wqe_fetch(agent, function, qp, read + 1, work);
}

void hold_begin(struct requester *requester)
{
	requester->stall = STALL_HELD;
	store_relaxed(&requester->deadline_ns,
		      now_ns() + shift_down(LONGEST_HOLD_NS, requester->impatience / IMPATIENCE_PER_HALVING));
}

static void end_hold(struct requester *requester)
{
	requester->stall = STALL_BUSY;
	requester->stalled_since_ns = now_ns();
}

bool hold_expire(struct requester *requester)
{
	if (now_ns() < load_relaxed(&requester->deadline_ns))
		return false;
	requester->impatience = MIN(requester->impatience + 2 * IMPATIENCE_PER_HALVING, MAX_IMPATIENCE);
	end_hold(requester);
	return true;
}

bool hold_release(struct agent *agent, struct function *function, struct qp_context *qp)
{
	struct requester *requester = &qp->requester;

	requester_acquire(agent, qp);
	if (!load_acquire(&requester->handed_over) || requester->stall != STALL_HELD) {
		shared_unlock(&requester->lock);
		return false;
	}
	requester->impatience -= requester->impatience != 0;
	end_hold(requester);
	requester_release(agent, function, qp);
	return true;
}
