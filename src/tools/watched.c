#include "tools/watched.h"

#include "provider/verbs.h"
#include "tools/call.h"
#include "tools/chaos.h"
#include "tools/data_path.h"
#include "tools/findings.h"
#include "tools/flights.h"
#include "tools/memlock.h"
#include "tools/room.h"

#include <stdlib.h>

struct ibv_cq *watch_cq(struct ibv_cq *cq, int asked)
{
	if (!cq || !observer)
		return cq;

	struct watched_cq *watched = to_cq(cq)->watched = object_alloc(sizeof(*watched));

	if (!watched) {
		provider_destroy_cq(cq);
		return verb_failed(ENOMEM);
	}
	*watched = (struct watched_cq){
		.handle = cq->handle, .asked = asked, .site = site_in_program(caller.site)};
	data_path_wrap_cq(&to_cq(cq)->extended);
	return cq;
}

int watched_resize_cq(struct ibv_cq *cq, int entries)
{
	int error = provider_resize_cq(cq, entries);

	if (!error && to_cq(cq)->watched) {
		checks_lock();
		to_cq(cq)->watched->asked = entries;
		checks_unlock();
	}
	return error;
}

int watched_destroy_cq(struct ibv_cq *cq)
{
	struct watched_cq *watched = to_cq(cq)->watched;
	int error = provider_destroy_cq(cq);

	if (!error)
		free(watched);
	return error;
}

struct ibv_srq *watch_srq(struct ibv_srq *srq, uint32_t asked)
{
	if (!srq || !observer)
		return srq;

	struct watched_queue *watched = to_srq(srq)->watched = object_alloc(sizeof(*watched));

	if (!watched) {
		provider_destroy_srq(srq);
		return verb_failed(ENOMEM);
	}
	*watched = (struct watched_queue){
		.name = object_name(OBJECT_SRQ, srq), .context = srq->context, .asked = asked};
	flights_open(watched);
	return srq;
}

int watched_destroy_srq(struct ibv_srq *srq)
{
	struct watched_queue *watched = to_srq(srq)->watched;
	int error = provider_destroy_srq(srq);

	if (!error && watched) {
		flights_close(watched);
		free(watched);
	}
	return error;
}

static void open_queue(struct watched_queue *queue, struct ibv_qp *qp, struct ibv_cq *cq, uint32_t asked)
{
	queue->name = object_name(OBJECT_QP, qp);
	queue->context = qp->context;
	queue->qp = to_qp(qp)->shared;
	queue->asked = asked;
	queue->cq = cq ? to_cq(cq)->watched : NULL;
	flights_open(queue);
}

/* An XRC receive QP has no queues. */
struct ibv_qp *watch_qp(struct ibv_qp *qp, struct ibv_qp_cap asked)
{
	if (!qp || !observer || qp->qp_type == IBV_QPT_XRC_RECV)
		return qp;

	struct watched_qp *watched = to_qp(qp)->watched = object_alloc(sizeof(*watched));

	if (!watched) {
		provider_destroy_qp(qp);
		return verb_failed(ENOMEM);
	}
	watched->sq.is_send_queue = true;
	watched->rq.srq = qp->srq ? to_srq(qp->srq)->watched : NULL;
	open_queue(&watched->sq, qp, qp->send_cq, asked.max_send_wr);
	open_queue(&watched->rq, qp, qp->recv_cq, asked.max_recv_wr);
	chaos_adopt(to_qp(qp));
	data_path_wrap_qp(to_qp(qp));
	return qp;
}

/* The last chance for some checks. And a card would long have done what chaos holds back. */
static void before_stopping(struct watched_qp *watched)
{
	room_check_at_end(&watched->sq);
	flights_inspect(&watched->sq);
	flights_inspect(&watched->rq);
	chaos_drain(watched);
}

int watched_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct watched_qp *watched = to_qp(qp)->watched;

	if (!watched || !(mask & IBV_QP_STATE))
		return provider_modify_qp(qp, attr, mask);
	if (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR)
		before_stopping(watched);

	int error = provider_modify_qp(qp, attr, mask);

	if (!error && attr->qp_state == IBV_QPS_RESET) {
		flights_drop(&watched->sq);
		flights_drop(&watched->rq);
	} else if (!error && tools()->check &&
		   (attr->qp_state == IBV_QPS_RTR || attr->qp_state == IBV_QPS_RTS)) {
		room_check_alone(attr->qp_state == IBV_QPS_RTR ? &watched->rq : &watched->sq);
	}
	return error;
}

int watched_destroy_qp(struct ibv_qp *qp)
{
	struct watched_qp *watched = to_qp(qp)->watched;

	if (watched)
		before_stopping(watched);

	int error = provider_destroy_qp(qp);

	if (!error && watched) {
		flights_close(&watched->sq);
		flights_close(&watched->rq);
		free(watched);
	}
	return error;
}

int watched_dereg_mr(struct ibv_mr *mr)
{
	if (!observer)
		return provider_dereg_mr(mr);

	struct ibv_mr gone = *mr;
	uint64_t locked = memlock_bytes_of(mr);
	int error = provider_dereg_mr(mr);

	if (!error) {
		memlock_refund(locked);
		flights_note_deregistration(&gone);
	}
	return error;
}

int watched_close_device(struct ibv_context *context)
{
	if (observer) {
		chaos_drain_all(context);
		flights_close_all(context);
	}
	return provider_close_device(context);
}
