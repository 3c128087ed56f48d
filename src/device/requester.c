#include "device/requester.h"

#include "base/sys.h"
#include "device/completer.h"
#include "device/cq.h"
#include "device/device.h"
#include "device/direct.h"
#include "device/handover.h"
#include "device/marks.h"
#include "device/qp_error.h"
#include "device/responder.h"
#include "device/retry.h"
#include "device/window.h"

/* Epochs that advance this often in a row count as a lock that is held. */
enum { MAX_FRUITLESS_TURNS = 256 };

attempt_function *_Atomic attempt_on_wire;

static enum verdict execute_local(struct agent *agent, const struct qp_context *qp,
				  const struct send_work *work)
{
	if (work->request.opcode == OP_BIND)
		return window_bind(agent, qp, &work->wqe);
	return window_invalidate(agent, SIDE_LOCAL, qp->pd, qp->qpn, work->wqe.immediate);
}

/* An atomic must not be repeated when only the store of its result has to be. */
static enum verdict store_original(struct agent *agent, struct requester *requester,
				   const struct request *request)
{
	struct buffer original = plain_buffer(&requester->original, sizeof(requester->original));

	agent_drop_remote_keys(agent);
	return verdict_of_transfer(transfer_all(agent, &request->payload, &original, sizeof(uint64_t)), true);
}

/* A message that waits for its receiver's poll is copied under a lock, so it must be at hand in one piece. */
static enum verdict gather(struct agent *agent, struct request *request)
{
	struct buffer stage = plain_buffer(agent->stage, request->payload.length);

	agent_drop_remote_keys(agent);

	enum transfer_result result = transfer_all(agent, &stage, &request->payload, request->length);

	request->payload = stage;
	return verdict_of_transfer(result, false);
}

static HOT_INLINE enum verdict execute(struct agent *agent, struct qp_context *qp, struct send_work *work)
{
	struct requester *requester = &qp->requester;
	struct request *request = &work->request;
	const struct opcode_info *info = work->info;
	enum verdict verdict = VERDICT_DONE;

	if (unlikely(info->traits & IS_LOCAL))
		return execute_local(agent, qp, work);
	if (unlikely(requester->responded))
		return store_original(agent, requester, request);
	if (unlikely(!request->payload.bytes) && info->completion == IBV_WC_SEND &&
	    request->length <= STAGE_BYTES)
		verdict = gather(agent, request);
	if (likely(!verdict))
		verdict = qp->type == IBV_QPT_UD ? direct_deliver_datagram(agent, qp, work)
						 : direct_deliver(agent, qp, work);
	if (verdict || !(info->traits & IS_ATOMIC))
		return verdict;
	requester->original = request->original;
	requester->responded = true;
	return store_original(agent, requester, request);
}

static enum step step_if(bool completed)
{
	return completed ? STEP_DONE : STEP_STALLED;
}

static COLD enum step settle(struct agent *agent, struct function *function, struct qp_context *qp,
			     struct send_work *work, enum verdict verdict)
{
	enum ibv_wc_status status;

	/* A check that raced with a change may have seen half of it. A responder's refusal is a change. */
	if (verdict == VERDICT_STALE || (verdict == VERDICT_NO_RESPONSE && !agent_is_current(agent)))
		return STEP_AGAIN;
	if (!retry_judge(agent, function, qp, work, verdict, &status))
		return STEP_STALLED;
	return step_if(status ? send_fail(agent, function, qp, &work->wqe, status, 0)
			      : send_complete(agent, function, qp, &work->wqe, status, 0));
}

static HOT_INLINE void count_request(struct agent *agent, const struct send_work *work)
{
	agent_count(agent, COUNT_REQUESTS, 1);
	agent_count(agent, COUNT_BYTES, work->wqe.length);
}

/* Obeys one mark. What a mark cannot have at the first try is left to an ordinary attempt. */
static COLD enum step obey_mark(struct agent *agent, struct function *function, struct qp_context *qp,
				struct send_work *work)
{
	struct requester *requester = &qp->requester;
	uint32_t mark = marks_take(function, qp, requester->done);

	if (mark == WQE_HOLD) {
		hold_begin(requester);
		return STEP_STALLED;
	}
	if (mark == WQE_CARRIED_OUT)
		return step_if(send_complete(agent, function, qp, &work->wqe, IBV_WC_SUCCESS, 0));
	if (mark & WQE_FORCED_STATUS) {
		agent_blame(agent, "was made to fail by fault.request");
		return step_if(send_fail(agent, function, qp, &work->wqe, mark >> WQE_STATUS_SHIFT, 0));
	}
	if (qp->on_wire) /* whose own timing gives late completions */
		return STEP_AGAIN;
	if (mark == WQE_OVERTAKEN
		    ? !marks_fetch_overtaker(agent, function, qp, work)
		    : send_wqe_fetch(agent, function, qp, requester->done, work) != IBV_WC_SUCCESS)
		return STEP_AGAIN;

	enum verdict verdict = execute(agent, qp, work);

	if (!verdict)
		count_request(agent, work);
	if (mark == WQE_OVERTAKEN) {
		marks_add(function, qp, requester->done + 1, verdict ? 0 : WQE_CARRIED_OUT);
		requester->bytes_moved = 0;
		return STEP_AGAIN;
	}
	if (verdict)
		return settle(agent, function, qp, work, verdict);
	requester->finished = true;
	requester->status = IBV_WC_SUCCESS;
	hold_begin(requester);
	return STEP_STALLED;
}

HOT_INLINE enum step requester_conclude(struct agent *agent, struct function *function, struct qp_context *qp,
					struct send_work *work, enum verdict verdict)
{
	if (unlikely(verdict))
		return settle(agent, function, qp, work, verdict);
	count_request(agent, work);
	return step_if(send_complete(agent, function, qp, &work->wqe, IBV_WC_SUCCESS, 0));
}

enum step requester_keep_at_home(struct agent *agent, struct function *function, struct qp_context *qp,
				 struct send_work *work, enum ibv_wc_status status)
{
	if (!status)
		return requester_conclude(agent, function, qp, work, execute_local(agent, qp, work));
	if (work->wqe.head & WQE_MARKS)
		return obey_mark(agent, function, qp, work);
	return agent_is_current(agent) ? step_if(send_fail(agent, function, qp, &work->wqe, status, 0))
				       : STEP_AGAIN;
}

static HOT_INLINE enum step attempt(struct agent *agent, struct function *function, struct qp_context *qp)
{
	if (unlikely(qp->on_wire))
		return attempt_on_wire(agent, function, qp);

	struct send_work work;
	enum ibv_wc_status status = send_wqe_fetch(agent, function, qp, qp->requester.done, &work);

	if (unlikely(status))
		return requester_keep_at_home(agent, function, qp, &work, status);
	return requester_conclude(agent, function, qp, &work, execute(agent, qp, &work));
}

static void note_drained(struct function *function, struct qp_context *qp)
{
	if (atomic_exchange(&qp->requester.drain_event, false))
		qp_raise(NULL, function, qp, IBV_EVENT_SQ_DRAINED);
}

/* For a QP that is not in RTS, or a WQE with a past. STEP_AGAIN means that the WQE is to be attempted. */
static COLD enum step step_aside(struct agent *agent, struct function *function, struct qp_context *qp,
				 unsigned state)
{
	struct requester *requester = &qp->requester;
	struct send_wqe wqe;

	if (state < IBV_QPS_RTS)
		return STEP_IDLE;
	if (state == IBV_QPS_SQD && requester->done == load_relaxed(&requester->drain_at)) {
		/* Handed over, so that it is flushed if a peer causes an error. */
		store_relaxed(&requester->deadline_ns, NEVER);
		return STEP_STALLED;
	}
	if (requester->stall == STALL_HELD && state <= IBV_QPS_SQD && !hold_expire(requester))
		return STEP_STALLED;
	send_wqe_copy(function, qp, requester->done, &wqe);
	if (requester->finished)
		return step_if(
			send_complete(agent, function, qp, &wqe, requester->status, requester->reason));
	if (state > IBV_QPS_SQD)
		return step_if(send_complete(agent, function, qp, &wqe, IBV_WC_WR_FLUSH_ERR, 0));
	if (requester->stall != STALL_NO_RESPONSE)
		return STEP_AGAIN;
	if (now_ns() < load_relaxed(&requester->deadline_ns))
		return STEP_STALLED;
	if (requester->timeouts <= qp->attr.retry_cnt)
		return STEP_AGAIN;
	return step_if(send_fail(agent, function, qp, &wqe, IBV_WC_RETRY_EXC_ERR, requester->reason));
}

static COLD void abandon_scribbled(struct agent *agent, struct function *function, struct qp_context *qp,
				   uint32_t posted)
{
	agent_begin(agent, SIDE_LOCAL, function, qp->qpn);
	agent_blame(agent, "QP %#x had its context or doorbell record overwritten", qp->qpn);
	qp->requester.done = posted;
	qp_fail(agent, function, qp, IBV_EVENT_QP_FATAL);
}

/* Runs the WQEs that are posted. False if one has stalled. */
static bool run(struct agent *agent, struct function *function, struct qp_context *qp)
{
	struct requester *requester = &qp->requester;
	uint32_t posted = load_acquire(&qp_record(function, qp)->sends_posted);
	enum step step = STEP_DONE;
	unsigned fruitless = 0;

	if (unlikely(posted - requester->done > MAX_WQES))
		abandon_scribbled(agent, function, qp, posted);
	while (step <= STEP_AGAIN && posted - requester->done - 1 < MAX_WQES) {
		uint32_t moved = requester->bytes_moved;

		agent_begin(agent, SIDE_LOCAL, function, qp->qpn);

		unsigned state = load_acquire(&qp->state);

		step = likely(state == IBV_QPS_RTS && !requester->stall)
			       ? STEP_AGAIN
			       : step_aside(agent, function, qp, state);
		if (likely(step == STEP_AGAIN))
			step = attempt(agent, function, qp);
		if (likely(step != STEP_AGAIN) || requester->bytes_moved != moved) {
			fruitless = 0;
		} else if (++fruitless == MAX_FRUITLESS_TURNS) {
			retry_when_free(requester);
			step = STEP_STALLED;
		}
	}
	if (unlikely(load_relaxed(&qp->state) == IBV_QPS_SQD) &&
	    requester->done == load_relaxed(&requester->drain_at))
		note_drained(function, qp);
	agent_leave(agent);
	return step != STEP_STALLED;
}

static COLD void hand_over(struct function *function, struct qp_context *qp, uint8_t state_before)
{
	struct requester *requester = &qp->requester;

	store_release(&requester->handed_over, true);
	handover_notify(function, qp, load_relaxed(&requester->deadline_ns));
	/* Whoever moved the QP to ERR meanwhile may have missed the flag, or had its deadline overwritten. */
	if (state_before != IBV_QPS_ERR && load_relaxed(&qp->state) == IBV_QPS_ERR) {
		store_relaxed(&requester->deadline_ns, 0);
		handover_notify(function, qp, 0);
	}
}

void requester_acquire(struct agent *agent, struct qp_context *qp)
{
	shared_lock_wait(&qp->requester.lock, agent);
}

void requester_release(struct agent *agent, struct function *function, struct qp_context *qp)
{
	struct requester *requester = &qp->requester;
	uint8_t state = load_relaxed(&qp->state);
	uint64_t deadline_ns =
		load_relaxed(&requester->handed_over) ? load_relaxed(&requester->deadline_ns) : 0;

	/* The daemon knows an unchanged deadline. But NEVER may have been stored again, over a flush's 0. */
	if (run(agent, function, qp))
		store_release(&requester->handed_over, false);
	else if (load_relaxed(&requester->deadline_ns) != deadline_ns || !deadline_ns || deadline_ns == NEVER)
		hand_over(function, qp, state);
	shared_unlock(&requester->lock);
}

void requester_resume(struct agent *agent, struct function *function, struct qp_context *qp)
{
	if (load_acquire(&qp->requester.handed_over) || qp->on_wire)
		requester_release(agent, function, qp);
	else
		shared_unlock(&qp->requester.lock);
}

bool requester_try_resume(struct agent *agent, struct function *function, struct qp_context *qp)
{
	if (!shared_trylock(&qp->requester.lock, agent))
		return false;
	requester_resume(agent, function, qp);
	return true;
}

void requester_ring(struct agent *agent, struct function *function, struct qp_context *qp)
{
	uint8_t state = load_relaxed(&qp->state);

	if (unlikely(load_acquire(&qp->requester.handed_over) | qp->on_wire)) {
		requester_acquire(agent, qp);
		requester_release(agent, function, qp);
	} else if (unlikely(!run(agent, function, qp))) {
		hand_over(function, qp, state);
	}
}
