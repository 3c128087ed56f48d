#include "driver/qp.h"

#include "device/cq.h"
#include "device/revoke.h"
#include "device/send_wqe.h"
#include "driver/driver.h"
#include "driver/heap.h"
#include "driver/mtr.h"
#include "driver/queue.h"

enum { QUEUE_MIN_DEPTH = 64 };

static uint32_t depth_for(uint32_t requests)
{
	return (uint32_t)bit(log2_up(MAX(requests, QUEUE_MIN_DEPTH)));
}

static struct ibv_qp_cap real_capacities(const struct qp_plan *plan)
{
	const struct ibv_qp_cap *asked = &plan->cap;
	struct ibv_qp_cap cap = {0};

	if (plan->type == IBV_QPT_XRC_RECV)
		return cap;
	cap.max_send_wr = depth_for(asked->max_send_wr);
	cap.max_send_sge = MAX(asked->max_send_sge, 1);
	cap.max_inline_data = MAX(asked->max_inline_data, inline_bytes_in_wqe(plan->type));
	if (asked->max_recv_wr && !plan->srq && plan->type != IBV_QPT_XRC_SEND) {
		cap.max_recv_wr = depth_for(asked->max_recv_wr);
		cap.max_recv_sge = MAX(asked->max_recv_sge, 1);
	}
	return cap;
}

static struct ring ring_of(uint32_t depth, uint64_t entry_bytes)
{
	if (!depth || !entry_bytes)
		return (struct ring){0};
	return (struct ring){.depth_shift = log2_up(depth), .stride_shift = log2_up(entry_bytes)};
}

static void size_rings(struct qp_context *qp, const struct qp_plan *plan)
{
	const struct ibv_qp_cap *cap = &qp->attr.cap;
	uint32_t extra_sges = cap->max_send_sge - MIN(cap->max_send_sge, segments_in_wqe(qp->type));
	uint32_t extra_inline =
		cap->max_inline_data > inline_bytes_in_wqe(qp->type) ? cap->max_inline_data : 0;

	qp->sq = ring_of(cap->max_send_wr, sizeof(struct send_wqe));
	qp->sges = ring_of(cap->max_send_wr, MAX(extra_sges * sizeof(struct data_segment), extra_inline));
	qp->rq = ring_of(cap->max_recv_wr, cap->max_recv_sge * sizeof(struct data_segment));
	if (cap->max_recv_wr)
		qp->rq.depth_shift = receive_ring_shift(plan->cap.max_recv_wr, cap->max_recv_wr);
}

/* False if the QP has no buffer. */
static bool list_rings(struct qp_context *qp, struct ring *rings[QP_REGIONS])
{
	rings[QP_REGION_SQ] = &qp->sq;
	rings[QP_REGION_SGE] = qp->sges.depth_shift ? &qp->sges : NULL;
	rings[QP_REGION_RQ] = qp->rq.depth_shift ? &qp->rq : NULL;
	return qp->sq.depth_shift;
}

/* Rings are page-aligned, so the RQs of many QPs that advance together would share a few cache sets. Each
 * starts at a place of its own, and just short of where its count wraps. */
static void start_queues(struct qp_context *qp, struct queue_record *record)
{
	uint32_t start = 0 - qp->index * 37 % 1024 * 4;

	qp->rq_start = qp->responder.receive.consumed = qp->responder.receive.known_posted = start;
	store_relaxed(&record->receives_posted, start);
	store_relaxed(&record->sends_posted, 0);
}

static int build(struct function *function, const struct qp_plan *plan, struct qp_context **made)
{
	struct ring *rings[QP_REGIONS];
	uint32_t index;
	int error = queue_slot_alloc(function, TABLE_QP, sizeof(**made), &index);

	if (error)
		return error;

	struct qp_context *qp = qp_at(function, index);

	qp->index = index;
	qp->type = plan->type;
	qp->signal_all = plan->signal_all;
	qp->blocks_own_multicast = plan->blocks_own_multicast;
	qp->pd = plan->pd;
	qp->send_cq = plan->send_cq;
	qp->recv_cq = plan->recv_cq;
	qp->srq = plan->srq;
	qp->async_eq = plan->async_eq;
	qp->attr.cap = real_capacities(plan);
	size_rings(qp, plan);
	error = slot_number(function, NUMBER_QP, index, &qp->qpn);
	if (!error && list_rings(qp, rings))
		error = mtr_create_rings(function, BUF_WQE, rings, QP_REGIONS);
	if (error) {
		slot_free(function, TABLE_QP, index);
		return error;
	}
	start_queues(qp, qp_record(function, qp));
	store_release(&qp->slot.live, true);
	*made = qp;
	return 0;
}

int qp_create(struct function *function, const struct qp_plan *plan, struct qp_context **qp)
{
	int error = driver_lock(function);

	if (error)
		return error;
	error = build(function, plan, qp);
	driver_unlock(function);
	return error;
}

void qp_destroy(struct function *function, struct qp_context *qp, bool quiet)
{
	struct ring *rings[QP_REGIONS];

	store_release(&qp->slot.live, false);
	if (!quiet || driver_lock(function))
		return;
	if (list_rings(qp, rings))
		mtr_destroy_rings(function, rings, QP_REGIONS);
	if (qp->wire.atomic_results)
		heap_free(function, qp->wire.atomic_results, ATOMIC_RESULTS_BYTES);
	slot_free(function, TABLE_QP, qp->index);
	driver_unlock(function);
}
