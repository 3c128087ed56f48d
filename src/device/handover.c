#include "device/handover.h"

#include "base/sys.h"
#include "device/cq.h"
#include "device/device.h"
#include "device/eq.h"
#include "device/qp_error.h"
#include "device/requester.h"

/* Sets bit n of a bitmap, and says whether it was clear. */
static bool set_bit(_Atomic uint64_t *words, uint32_t n)
{
	bool was_set =
		load_relaxed(&words[n / 64]) & bit(n) || atomic_fetch_or(&words[n / 64], bit(n)) & bit(n);

	fence_publish_after_lock();
	return !was_set;
}

static bool clear_bit(_Atomic uint64_t *words, uint32_t n)
{
	bool was_set = atomic_fetch_and(&words[n / 64], ~bit(n)) & bit(n);

	fence_publish_after_lock();
	return was_set;
}

/* Whoever clears a bit looks again at what it stands for; so each is set after what it stands for is. */
void handover_notify(struct function *function, const struct qp_context *qp, uint64_t deadline_ns)
{
	struct function_tables *tables = function->tables;
	uint32_t index = (uint32_t)(qp - tables->qp);

	fence_publish();
	if (set_bit(tables->handed_over, index))
		atomic_fetch_add(&tables->control.handed_over_qps, 1);
	set_bit(tables->handed_over_summary, index / 64);
	set_bit(directory->functions_with_work, load_relaxed(&function->id) % MAX_FUNCTIONS);
	fence_publish();
	if (load_relaxed(&directory->daemon_wakes_at_ns) > deadline_ns && !fabric_is_host())
		fabric_notify(CALL_WAKE);
}

static bool has_work(const struct qp_context *qp)
{
	return load_acquire(&qp->slot.live) &&
	       (load_relaxed(&qp->requester.handed_over) || load_relaxed(&qp->responder.flush_at_ns));
}

static uint64_t next_deadline(const struct qp_context *qp)
{
	uint64_t flush_at_ns = load_relaxed(&qp->responder.flush_at_ns);
	uint64_t send_at_ns =
		load_relaxed(&qp->requester.handed_over) ? load_relaxed(&qp->requester.deadline_ns) : NEVER;

	return MIN(flush_at_ns ? flush_at_ns : NEVER, send_at_ns);
}

static uint64_t serve_qp(struct agent *agent, struct function *function, uint32_t index, bool early)
{
	/* Whoever holds a requester's lock sets its deadline and calls again, unless it dies first. */
	enum { HOLDER_CHECK_NS = NS_PER_MS };
	struct qp_context *qp = qp_at(function, index);
	uint64_t now = now_ns();
	uint64_t flush_at_ns = load_relaxed(&qp->responder.flush_at_ns);

	if (flush_at_ns && flush_at_ns <= now &&
	    atomic_compare_exchange_strong(&qp->responder.flush_at_ns, &flush_at_ns, 0) &&
	    load_acquire(&qp->slot.live)) {
		agent_begin(agent, SIDE_LOCAL, function, qp->qpn);
		qp_flush_receives(agent, function, qp);
		agent_leave(agent);
	}
	if (load_acquire(&qp->requester.handed_over) && load_acquire(&qp->slot.live) &&
	    (load_relaxed(&qp->requester.deadline_ns) <= now ||
	     (early && qp->requester.stall != STALL_NO_RESPONSE && qp->requester.stall != STALL_IN_FLIGHT)) &&
	    !requester_try_resume(agent, function, qp))
		return now + HOLDER_CHECK_NS;
	if (has_work(qp))
		return next_deadline(qp);
	if (clear_bit(function->tables->handed_over, index))
		atomic_fetch_sub(&control_of(function)->handed_over_qps, 1);
	if (!has_work(qp))
		return NEVER;
	handover_notify(function, qp, next_deadline(qp));
	return next_deadline(qp);
}

static uint64_t serve_word(struct agent *agent, struct function *function, uint32_t word, bool early)
{
	struct function_tables *tables = function->tables;
	uint64_t deadline_ns = NEVER;

	if (!load_acquire(&tables->handed_over[word])) {
		clear_bit(tables->handed_over_summary, word);
		if (!load_acquire(&tables->handed_over[word]))
			return NEVER;
		handover_notify(function, qp_at(function, word * 64), 0);
	}
	for (uint64_t qps = load_acquire(&tables->handed_over[word]); qps; qps &= qps - 1) {
		uint64_t due_ns =
			serve_qp(agent, function, word * 64 + (uint32_t)__builtin_ctzll(qps), early);

		deadline_ns = MIN(deadline_ns, due_ns);
	}
	return deadline_ns;
}

static uint64_t serve(struct function *function, bool early)
{
	const _Atomic uint64_t *summary = function->tables->handed_over_summary;
	uint32_t qps = MIN(load_acquire(&control_of(function)->pools[TABLE_QP].fresh), MAX_QPS);
	struct agent *agent = agent_self();
	uint64_t deadline_ns = NEVER;

	for (uint32_t i = 0; agent && i * 64 * 64 < qps; i++) {
		for (uint64_t words = load_acquire(&summary[i]); words; words &= words - 1) {
			uint64_t due_ns =
				serve_word(agent, function, i * 64 + (uint32_t)__builtin_ctzll(words), early);

			deadline_ns = MIN(deadline_ns, due_ns);
		}
	}
	return deadline_ns;
}

void handover_help(struct function *function)
{
	serve(function, true);
}

uint64_t device_serve(struct function *function)
{
	return serve(function, false);
}

void device_recover(struct function *function)
{
	const struct slot_pool *pools = control_of(function)->pools;
	struct agent *agent = agent_self();

	if (!agent)
		return;
	for (uint32_t i = 0; i < MIN(load_acquire(&pools[TABLE_CQ].fresh), MAX_CQS); i++) {
		agent_begin(agent, SIDE_REMOTE, function, 0);
		fence_publish();
		if (load_acquire(&cq_at(function, i)->slot.live))
			cq_recover(agent, function, cq_at(function, i));
	}
	for (uint32_t i = 0; i < MIN(load_acquire(&pools[TABLE_QP].fresh), MAX_QPS); i++) {
		struct qp_context *qp = qp_at(function, i);

		agent_begin(agent, SIDE_LOCAL, function, qp->qpn);
		if (load_acquire(&qp->slot.live) && load_relaxed(&qp->state) == IBV_QPS_ERR)
			qp_flush_after_error(agent, function, qp);
	}
	for (uint32_t i = 0; i < MIN(load_acquire(&pools[TABLE_EQ].fresh), MAX_EQS); i++)
		if (load_acquire(&eq_at(function, i)->slot.live) && eq_at(function, i)->asynchronous)
			eq_signal(function, i);
	agent_leave(agent);
}
