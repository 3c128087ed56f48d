#include "device/qp_error.h"

#include "base/sys.h"
#include "device/eq.h"
#include "device/handover.h"
#include "device/reason.h"
#include "device/receive.h"
#include "device/revoke.h"

enum { FLUSH_AGAIN_NS = NS_PER_MS };

static void push_event(struct agent *agent, struct function *function, uint32_t eq, union eqe entry)
{
	entry.reason = agent ? reason_store(function, agent) : 0;
	eq_push(function, eq, entry);
}

void qp_raise(struct agent *agent, struct function *home, struct qp_context *qp, enum ibv_event_type type)
{
	if (qp->type != IBV_QPT_XRC_RECV) {
		push_event(agent, home, qp->async_eq, (union eqe){.index = qp->index, .type = type});
		return;
	}

	const struct xrc_opener *openers =
		function_at(home, align_down(qp->openers, 8), MAX_XRC_OPENERS * sizeof(*openers));

	for (uint32_t i = 0; i < MIN(qp->opener_count, MAX_XRC_OPENERS); i++) {
		struct function *function = function_find(openers[i].function);

		if (function)
			push_event(agent, function, openers[i].async_eq,
				   (union eqe){.index = qp->qpn, .type = type, .by_number = true});
	}
}

bool qp_set_error(struct function *home, struct qp_context *qp)
{
	for (uint8_t state = load_relaxed(&qp->state); state != IBV_QPS_ERR && state != IBV_QPS_RESET;) {
		if (atomic_compare_exchange_weak(&qp->state, &state, IBV_QPS_ERR)) {
			function_changed(home);
			return true;
		}
	}
	return false;
}

static void flush_again_soon(struct function *home, struct qp_context *qp)
{
	uint64_t at_ns = now_ns() + FLUSH_AGAIN_NS;

	store_relaxed(&qp->responder.flush_at_ns, at_ns);
	handover_notify(home, qp, at_ns);
}

void qp_flush_receives(struct agent *agent, struct function *home, struct qp_context *qp)
{
	struct target target = target_of(home, qp);
	uint32_t claimed = qp->qpn;

	if (qp->type == IBV_QPT_XRC_SEND)
		return;
	if (qp->type == IBV_QPT_XRC_RECV) {
		claimed = qp->responder.held_srqn;
		if (!load_relaxed(&qp->responder.held).number || !target_of_xrc(home, qp, claimed, &target))
			return;
	}
	agent_enter(agent, SIDE_REMOTE, target.function, claimed);
	if (!receive_flush(agent, &target))
		flush_again_soon(home, qp);
	else if (qp->srq && load_relaxed(&qp->state) == IBV_QPS_ERR &&
		 !atomic_exchange(&qp->responder.last_wqe_reported, true))
		qp_raise(NULL, home, qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void qp_flush_later(struct function *home, struct qp_context *qp)
{
	flush_again_soon(home, qp);
	if (load_relaxed(&qp->requester.handed_over)) {
		store_relaxed(&qp->requester.deadline_ns, 0);
		handover_notify(home, qp, 0);
	}
}

void qp_flush_after_error(struct agent *agent, struct function *home, struct qp_context *qp)
{
	qp_flush_receives(agent, home, qp);
	/* Posting a receive takes no fence, so one may be on its way that saw the old state. */
	qp_flush_later(home, qp);
}

void qp_fail(struct agent *agent, struct function *home, struct qp_context *qp, enum ibv_event_type type)
{
	if (!qp_set_error(home, qp))
		return;
	qp_raise(agent, home, qp, type);
	qp_flush_after_error(agent, home, qp);
}
