#include "provider/doorbell.h"

#include "device/requester.h"
#include "provider/observer.h"

static struct send_wqe *sq_slot(struct qp *qp, uint32_t n)
{
	return ring_entry(qp->function, &qp->shared->sq, &qp->sq.window, n);
}

void wqe_enqueue(struct qp *qp, const struct send_wqe *wqe, uint64_t wr_id)
{
	struct send_wqe *slot = sq_slot(qp, qp->sq.head);

	*slot = *wqe;
	slot->head |= window_owner_bit(&qp->sq.window);
	*wr_id_slot(&qp->sq, qp->sq.head++) = wr_id;
}

/* Whether this thread alone runs the SQ, and WQE n is next. Any packet may run one that is on the wire. */
static bool is_next(const struct qp *qp, uint32_t n)
{
	const struct requester *requester = &qp->shared->requester;

	return !load_acquire(&requester->handed_over) && !qp->shared->on_wire && requester->done == n;
}

static __attribute__((noinline)) bool send_direct_wqe(struct agent *agent, struct qp *qp,
						      const struct send_wqe *wqe)
{
	return direct_wqe(agent, qp->function, qp->shared, &qp->path, wqe);
}

void wqe_post(struct agent *agent, struct qp *qp, const struct send_wqe *wqe, uint64_t wr_id)
{
	uint32_t n = qp->sq.head;

	if (is_direct_candidate(wqe) && is_next(qp, n) && likely(!observer)) {
		if (wqe->head & WQE_SIGNALED || qp->shared->signal_all)
			*wr_id_slot(&qp->sq, n) = wr_id;
		store_relaxed(&qp->record->sends_posted, n + 1);
		if (likely(send_direct_wqe(agent, qp, wqe))) {
			qp->rung = qp->sq.head = n + 1;
			return;
		}
		qp->direct_refused = true;
	}
	wqe_enqueue(qp, wqe, wr_id);
}

void ring_doorbell_now(struct agent *agent, struct qp *qp)
{
	uint32_t n = qp->rung, head = qp->sq.head;

	OBSERVE(sends_built, qp, n);
	qp->rung = head;
	store_release(&qp->record->sends_posted, head);
	while (!qp->direct_refused && n != head && is_next(qp, n) && is_direct_candidate(sq_slot(qp, n)) &&
	       send_direct_wqe(agent, qp, sq_slot(qp, n)))
		n++;
	qp->direct_refused = false;
	if (n != head)
		requester_ring(agent, qp->function, qp->shared);
}
