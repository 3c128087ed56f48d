#include "device/completer.h"

#include "device/cq.h"
#include "device/qp_error.h"
#include "device/reason.h"
#include "device/requester.h"
#include "device/retry.h"

void requester_clear_progress(struct requester *requester)
{
	requester->stall = STALL_NONE;
	requester->timeouts = 0;
	requester->rnr_naks = 0;
	requester->responded = false;
	requester->finished = false;
	requester->bytes_moved = 0;
	requester->reason = 0;
}

static COLD bool postpone(struct requester *requester, enum ibv_wc_status status, uint32_t reason)
{
	requester->finished = true;
	requester->status = status;
	requester->reason = reason;
	retry_when_free(requester);
	return false;
}

static COLD void overrun(struct agent *agent, struct function *function, struct qp_context *qp,
			 const struct send_wqe *wqe, struct cq_context *cq)
{
	qp->requester.done++;
	shared_unlock(&cq->lock);
	if (cq_tolerates_overrun(agent, function, cq))
		return;
	blame_request(agent, qp->qpn, (uint8_t)wqe->head, wqe->length);
	qp_fail(agent, function, qp, IBV_EVENT_QP_FATAL);
}

bool send_complete(struct agent *agent, struct function *function, struct qp_context *qp,
		   const struct send_wqe *wqe, enum ibv_wc_status status, uint32_t reason)
{
	struct requester *requester = &qp->requester;
	struct cq_context *cq = cq_at(function, qp->send_cq);
	uint32_t n = requester->done;

	if (!status && !(wqe->head & WQE_SIGNALED) && !qp->signal_all) {
		requester_clear_progress(requester);
		requester->done = n + 1;
		return true;
	}
	if (unlikely(!cq_trylock(agent, function, cq)))
		return postpone(requester, status, reason);
	requester_clear_progress(requester);
	if (unlikely(requester->done != n)) { /* a dead agent had published it */
		shared_unlock(&cq->lock);
		return true;
	}

	struct cqe *cqe = cq_reserve(function, cq);

	if (unlikely(!cqe)) {
		overrun(agent, function, qp, wqe, cq);
		return true;
	}
	cqe->queue = qp->index;
	cqe->byte_count = wqe->length;
	cqe->immediate = 0;
	cqe->source = 0;
	cqe->reason = reason;
	cq_publish(cq, cqe,
		   opcode_table[(uint8_t)wqe->head % OPCODES].completion | status << CQE_STATUS_SHIFT, qp, n,
		   0);
	cq_unlock_and_notify(function, cq, status);
	return true;
}

bool send_fail(struct agent *agent, struct function *function, struct qp_context *qp,
	       const struct send_wqe *wqe, enum ibv_wc_status status, uint32_t reason)
{
	bool entered_error = false;

	if (!reason) {
		blame_request(agent, qp->qpn, (uint8_t)wqe->head, wqe->length);
		reason = reason_store(function, agent);
	}
	agent_count(agent, COUNT_ERRORS, 1);
	qp->requester.errors++;
	if (is_reliable(qp->type)) {
		entered_error = qp_set_error(function, qp);
	} else {
		uint8_t state = load_relaxed(&qp->state);

		if (state == IBV_QPS_RTS || state == IBV_QPS_SQD)
			atomic_compare_exchange_strong(&qp->state, &state, IBV_QPS_SQE);
	}

	bool completed = send_complete(agent, function, qp, wqe, status, reason);

	if (entered_error)
		qp_flush_after_error(agent, function, qp);
	return completed;
}
