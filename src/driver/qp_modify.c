#include "driver/qp_modify.h"

#include "device/cq.h"
#include "device/qp_error.h"
#include "device/requester.h"
#include "device/retry.h"
#include "device/revoke.h"
#include "driver/driver.h"
#include "driver/heap.h"
#include "driver/qp_rules.h"
#include "wire/wire.h"

#include <errno.h>

#define FIELD(attribute, member) \
	{ \
		attribute, offsetof(struct ibv_qp_attr, member), sizeof(((struct ibv_qp_attr *)0)->member) \
	}

static const struct {
	int attribute;
	size_t offset, size;
} fields[] = {
	FIELD(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
	FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
	FIELD(IBV_QP_PORT, port_num),
	FIELD(IBV_QP_QKEY, qkey),
	FIELD(IBV_QP_AV, ah_attr),
	FIELD(IBV_QP_PATH_MTU, path_mtu),
	FIELD(IBV_QP_TIMEOUT, timeout),
	FIELD(IBV_QP_RETRY_CNT, retry_cnt),
	FIELD(IBV_QP_RNR_RETRY, rnr_retry),
	FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
	FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
	FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	FIELD(IBV_QP_DEST_QPN, dest_qp_num),
};

/* Cards cut PSNs and retry counts to their fields' widths, and programs rely on it. */
static void store_attributes(struct qp_context *qp, const struct ibv_qp_attr *attr, int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (mask & fields[i].attribute)
			memcpy((char *)&qp->attr + fields[i].offset, (const char *)attr + fields[i].offset,
			       fields[i].size);
	qp->attr.retry_cnt = MIN(qp->attr.retry_cnt, 7);
	qp->attr.rnr_retry = MIN(qp->attr.rnr_retry, RNR_RETRY_FOREVER);
	if (qp->type == IBV_QPT_UD)
		qp->attr.path_mtu = wire_active_mtu();
	qp->mtu_shift = qp->attr.path_mtu - IBV_MTU_256 + 8;
	qp->dest_qpn = qp->attr.dest_qp_num;
	if (mask & IBV_QP_AV && !route_from_attr(&attr->ah_attr, &qp->route))
		qp->sgid = directory->gids[qp->route.sgid_index].gid;
	if (mask & IBV_QP_RQ_PSN)
		store_relaxed(&qp->responder.psn, (uint32_t)low_bits(attr->rq_psn, PSN_BITS));
	if (mask & IBV_QP_SQ_PSN)
		qp->requester.psn = (uint32_t)low_bits(attr->sq_psn, PSN_BITS);
	qp->requester.peer_function = 0;
}

/* All that can fail. A peer with --wire may send packets to a QP that has no such setting itself. */
static int prepare_for_wire(struct function *function, struct qp_context *qp, int mask)
{
	int error = wire_join();

	if (error || !(mask & IBV_QP_MAX_DEST_RD_ATOMIC) || qp->wire.atomic_results || !wire_is_open() ||
	    (error = driver_lock(function)))
		return error;
	error = heap_alloc(function, ATOMIC_RESULTS_BYTES, &qp->wire.atomic_results);
	driver_unlock(function);
	return error;
}

static void choose_link(struct function *function, struct qp_context *qp, int mask)
{
	if (mask & (qp->type == IBV_QPT_UD ? IBV_QP_PORT : IBV_QP_AV))
		wire_choose_link(function, qp);
	if (qp->on_wire && mask & (IBV_QP_AV | IBV_QP_SQ_PSN))
		wire_start_sending(qp);
}

/* The queues' counts run on, so that a CQE from before the reset can be told from a new one. */
static bool reset(struct function *function, struct qp_context *qp)
{
	const struct queue_record *record = qp_record(function, qp);

	store_release(&qp->state, IBV_QPS_RESET);

	bool quiet = revoke_qp(function, qp->qpn);

	qp->attr = (struct ibv_qp_attr){.cap = qp->attr.cap};
	qp->dest_qpn = 0;
	qp->requester.done = load_relaxed(&record->sends_posted);
	qp->requester.psn = 0;
	requester_clear_progress(&qp->requester);
	wire_reset(qp);
	qp->rq_start = load_relaxed(&record->receives_posted);
	atomic_fetch_add(&qp->resets, 1);
	store_relaxed(&qp->responder.psn, 0);
	store_relaxed(&qp->responder.flush_at_ns, 0);
	store_relaxed(&qp->responder.last_wqe_reported, false);
	store_relaxed(&qp->established, false);
	return quiet;
}

static void enter_error(struct agent *agent, struct function *function, struct qp_context *qp)
{
	qp_set_error(function, qp);
	revoke_qp(function, qp->qpn);
	agent_begin(agent, SIDE_LOCAL, function, qp->qpn);
	qp_flush_receives(agent, function, qp);
	agent_leave(agent);
}

static void begin_drain(struct qp_context *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct requester *requester = &qp->requester;

	store_relaxed(&requester->drain_at, requester_started(qp));
	store_relaxed(&requester->drain_event,
		      mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && attr->en_sqd_async_notify);
}

static bool is_draining(const struct qp_context *qp)
{
	return load_relaxed(&qp->state) == IBV_QPS_SQD &&
	       qp->requester.done != load_relaxed(&qp->requester.drain_at);
}

static int apply(struct agent *agent, struct function *function, struct qp_context *qp,
		 const struct ibv_qp_attr *attr, int mask, bool *quiet)
{
	uint8_t from = load_acquire(&qp->state);
	unsigned to = mask & IBV_QP_STATE ? attr->qp_state : from;
	int error = qp_check_modify(qp, from, to, attr, &mask);

	if (error)
		return error;
	if (load_relaxed(&control_of(function)->failed) && to != IBV_QPS_RESET && to != IBV_QPS_ERR)
		return refuse(EIO, "QP %#x cannot be used after a fatal device event", qp->qpn);
	if (to == IBV_QPS_RESET) {
		*quiet = reset(function, qp);
	} else if (to == IBV_QPS_ERR) {
		enter_error(agent, function, qp);
	} else if (to == IBV_QPS_SQD && is_draining(qp)) {
		return refuse(EINVAL, "QP %#x is still draining, so its attributes cannot change yet",
			      qp->qpn);
	} else {
		error = prepare_for_wire(function, qp, mask);
		if (error)
			return error;
		store_attributes(qp, attr, mask);
		choose_link(function, qp, mask);
		if (from == IBV_QPS_RTS && to == IBV_QPS_SQD)
			begin_drain(qp, attr, mask);
		/* A peer may have moved it to ERR meanwhile, which then counts as having come afterwards. */
		atomic_compare_exchange_strong(&qp->state, &from, (uint8_t)to);
		/* No agent has relied on a QP that accepted nothing. */
		if (from >= IBV_QPS_RTR &&
		    (from != IBV_QPS_RTR || mask & (IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY)))
			function_changed(function);
	}
	return 0;
}

int qp_modify(struct function *function, struct qp_context *qp, const struct ibv_qp_attr *attr, int mask,
	      bool *quiet)
{
	struct agent *agent = agent_self();

	if (!agent)
		return ENOMEM;
	requester_acquire(agent, qp);

	int error = apply(agent, function, qp, attr, mask, quiet);

	requester_release(agent, function, qp);
	return error;
}

void qp_query(const struct qp_context *qp, struct ibv_qp_attr *attr)
{
	*attr = qp->attr;
	attr->qp_state = attr->cur_qp_state = load_acquire(&qp->state);
	attr->rq_psn = load_relaxed(&qp->responder.psn);
	attr->sq_psn = qp->requester.psn;
	attr->sq_draining = is_draining(qp);
}
