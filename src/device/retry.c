#include "device/retry.h"

#include "base/sys.h"
#include "device/device.h"
#include "device/reason.h"

enum {
	BUSY_MIN_NS = 100 * NS_PER_US,
	BACKOFF_MAX_NS = 50 * NS_PER_MS,
	/* A stopped peer must not hold up a QP that promises nothing, and may have other peers. */
	UNRELIABLE_PATIENCE_NS = NS_PER_S,
};

uint64_t ack_timeout_ns(unsigned code)
{
	return code ? shift_up(4096, code % 32) : NEVER;
}

/* 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ... ms, with 0 for the longest. */
uint64_t rnr_timer_ns(unsigned code)
{
	unsigned step = code % 32 ? code % 32 : 32;

	return (step == 1 ? 1 : shift_up(2 + step % 2, step / 2 - 1)) * 10 * NS_PER_US;
}

/* Gives how long the WQE has been stalled in this way. */
static uint64_t enter_stall(struct requester *requester, enum stall stall, uint64_t now)
{
	if (requester->stall != stall)
		requester->stalled_since_ns = now;
	requester->stall = stall;
	return now - requester->stalled_since_ns;
}

/* An endless wait costs ever less, and overshoots by an eighth at most. */
static void back_off(struct requester *requester, uint64_t now, uint64_t at_least_ns)
{
	uint64_t pause_ns = MIN((now - requester->stalled_since_ns) / 8, BACKOFF_MAX_NS);

	store_relaxed(&requester->deadline_ns, now + MAX(at_least_ns, pause_ns));
}

void retry_when_free(struct requester *requester)
{
	uint64_t now = now_ns();

	enter_stall(requester, STALL_BUSY, now);
	back_off(requester, now, BUSY_MIN_NS);
}

/* A try ahead of the timer is free. */
static bool judge_rnr(struct agent *agent, struct qp_context *qp, const struct request *request)
{
	struct requester *requester = &qp->requester;
	uint64_t now = now_ns();

	if (requester->stall == STALL_RNR && now < load_relaxed(&requester->deadline_ns))
		return false;
	agent_count(agent, COUNT_RNR_NAKS, 1);
	requester->retries++;
	enter_stall(requester, STALL_RNR, now);
	requester->timeouts = 0;
	if (qp->attr.rnr_retry == RNR_RETRY_FOREVER) {
		back_off(requester, now, rnr_timer_ns(request->rnr_timer));
		return false;
	}
	store_relaxed(&requester->deadline_ns, now + rnr_timer_ns(request->rnr_timer));
	if (requester->rnr_naks++ < qp->attr.rnr_retry)
		return false;
	return because(agent, true, "found no receive posted at peer QP %#x, with rnr_retry %u", qp->dest_qpn,
		       qp->attr.rnr_retry);
}

/* The last try fails only when its timer has run out, so its reason is kept until then. */
static void judge_silence(struct agent *agent, struct function *function, struct qp_context *qp,
			  const struct request *request)
{
	struct requester *requester = &qp->requester;
	uint64_t now = now_ns(), timeout_ns = ack_timeout_ns(qp->attr.timeout);

	agent_count(agent, COUNT_TIMEOUTS, 1);
	requester->retries++;
	enter_stall(requester, STALL_NO_RESPONSE, now);
	store_relaxed(&requester->deadline_ns, timeout_ns == NEVER ? NEVER : now + timeout_ns);
	if (requester->timeouts++ < qp->attr.retry_cnt)
		return;
	agent_blame(agent, "got no answer, with retry_cnt %u: %s", qp->attr.retry_cnt, agent->cause.text);
	blame_request(agent, qp->qpn, request->opcode, request->length);
	requester->reason = reason_store(function, agent);
}

static bool judge_unreliable(struct agent *agent, struct requester *requester, enum verdict verdict)
{
	if (verdict <= VERDICT_BUSY &&
	    enter_stall(requester, STALL_BUSY, now_ns()) < UNRELIABLE_PATIENCE_NS) {
		retry_when_free(requester);
		return false;
	}
	agent_count(agent, COUNT_DROPS, 1);
	return true;
}

bool retry_judge(struct agent *agent, struct function *function, struct qp_context *qp,
		 const struct send_work *work, enum verdict verdict, enum ibv_wc_status *status)
{
	static const enum ibv_wc_status statuses[] = {
		[VERDICT_RNR] = IBV_WC_RNR_RETRY_EXC_ERR,
		[VERDICT_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
		[VERDICT_ACCESS_ERROR] = IBV_WC_REM_ACCESS_ERR,
		[VERDICT_OPERATION_ERROR] = IBV_WC_REM_OP_ERR,
		[VERDICT_PAYLOAD_FAULT] = IBV_WC_LOC_PROT_ERR,
	};
	bool local = work->info->traits & IS_LOCAL;

	*status = local ? IBV_WC_MW_BIND_ERR : statuses[verdict];
	if (!local && !is_reliable(qp->type) && verdict != VERDICT_PAYLOAD_FAULT) {
		*status = IBV_WC_SUCCESS;
		return judge_unreliable(agent, &qp->requester, verdict);
	}
	if (verdict == VERDICT_RNR)
		return judge_rnr(agent, qp, &work->request);
	if (verdict == VERDICT_NO_RESPONSE)
		judge_silence(agent, function, qp, &work->request);
	else if (verdict <= VERDICT_BUSY)
		retry_when_free(&qp->requester);
	return verdict > VERDICT_NO_RESPONSE;
}
