/* The control verbs of a QP that exists. */
#include "driver/qp.h"

#include "device/revoke.h"
#include "driver/multicast.h"
#include "driver/qp_modify.h"
#include "provider/events.h"
#include "provider/verbs.h"
#include "provider/xrc.h"

#include <stdlib.h>

void qp_count_as_user(struct qp *qp, int change)
{
	const struct ibv_qp *verbs = &qp->verbs;

	atomic_fetch_add(&to_cq(verbs->send_cq)->shared->users, change);
	if (verbs->recv_cq)
		atomic_fetch_add(&to_cq(verbs->recv_cq)->shared->users, change);
	if (verbs->srq)
		atomic_fetch_add(&to_srq(verbs->srq)->shared->users, change);
}

static void lock_queues(struct qp *qp)
{
	thread_lock(&qp->sq.lock);
	thread_lock(&qp->rq.lock);
}

static void unlock_queues(struct qp *qp)
{
	thread_unlock(&qp->rq.lock);
	thread_unlock(&qp->sq.lock);
}

/* `queue` is the one that completes there. */
static void purge(struct qp *qp, struct ibv_cq *verbs, struct work_queue *queue)
{
	if (!verbs)
		return;

	struct cq *cq = to_cq(verbs);

	thread_lock(&cq->lock);
	cq_purge(cq, qp->verbs.handle, false, qp->verbs.srq ? to_srq(qp->verbs.srq) : NULL);
	store_release(&queue->tail, queue->head);
	thread_unlock(&cq->lock);
}

/* A stopped sender may yet complete a receive from before the reset. Its message then finds no buffer. */
static void blank_receives(struct qp *qp)
{
	mtr_cursor cursor = 0;

	for (uint32_t n = 0; qp->rq.depth && n < bit(qp->shared->rq.depth_shift); n++)
		((struct data_segment *)mtr_entry(qp->function, &qp->shared->rq, &cursor, n))->length = 0;
}

/* After a change to RESET, with the queues unlocked: a program may post while it polls, so a CQ's lock
 * comes first. No post succeeds in RESET. */
static void empty_queues(struct qp *qp, bool quiet)
{
	struct responder *responder = &qp->shared->responder;

	qp->disturbed |= !quiet;
	purge(qp, qp->verbs.send_cq, &qp->sq);
	purge(qp, qp->verbs.recv_cq, &qp->rq);
	if (!quiet) {
		blank_receives(qp);
		purge(qp, qp->verbs.recv_cq, &qp->rq);
	}

	struct held_wqe held = load_relaxed(&responder->held);

	if (quiet && qp->verbs.srq && held.number) {
		store_relaxed(&responder->held, ((struct held_wqe){0, held.taken_until}));
		srq_release(to_srq(qp->verbs.srq), held.number - 1);
	}
}

int provider_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = to_qp(verbs);
	bool quiet = true;

	lock_queues(qp);

	int error = qp_modify(qp->function, qp->shared, attr, mask, &quiet);

	if (!error && mask & IBV_QP_STATE)
		verbs->state = attr->qp_state;
	qp->was_modified = true;
	qp->path.space = 0;
	unlock_queues(qp);
	if (!error && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET)
		empty_queues(qp, quiet);
	return verb_status(error);
}

int provider_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask,
		      struct ibv_qp_init_attr *init_attr)
{
	struct qp *qp = to_qp(verbs);

	qp_query(qp->shared, attr);
	if (mask & IBV_QP_STATE)
		verbs->state = attr->qp_state;
	if (init_attr)
		*init_attr = (struct ibv_qp_init_attr){
			verbs->qp_context, verbs->send_cq, verbs->recv_cq,        verbs->srq,
			attr->cap,         verbs->qp_type, qp->shared->signal_all};
	return 0;
}

static void destroy(struct qp *qp)
{
	struct ibv_qp *verbs = &qp->verbs;
	struct context *context = to_context(verbs->context);

	store_relaxed(&context->probing, !qp->was_modified);
	if (qp->was_modified)
		provider_modify_qp(verbs, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE);
	pthread_mutex_lock(&verbs->context->mutex);
	context->objects->qp[verbs->handle] = NULL;
	async_events_withdraw(context, ABOUT_QP, verbs->handle);
	pthread_mutex_unlock(&verbs->context->mutex);
	/* A stopped agent may have completed a request since, and a poll be looking at it. */
	if (qp->disturbed)
		empty_queues(qp, false);
	qp_destroy(qp->function, qp->shared, !qp->disturbed || revoke_qp(qp->function, verbs->qp_num));
	qp_count_as_user(qp, -1);
	pd_release(verbs->pd);
}

int provider_destroy_qp(struct ibv_qp *verbs)
{
	struct qp *qp = to_qp(verbs);
	uint32_t groups = load_relaxed(&qp->shared->multicast_groups);

	if (groups)
		return verb_status(refuse(EBUSY, "QP %#x is still attached to %u multicast groups",
					  verbs->qp_num, groups));
	if (qp->xrc_domain)
		xrc_qp_close(qp);
	else
		destroy(qp);
	await_acknowledgements(&verbs->mutex, &verbs->cond, &verbs->events_completed, qp->async_events,
			       "ibv_ack_async_event");
	free(qp->sq.wr_ids);
	free(qp);
	return 0;
}

int provider_attach_mcast(struct ibv_qp *verbs, const union ibv_gid *gid, uint16_t lid)
{
	struct qp *qp = to_qp(verbs);

	(void)lid;
	pthread_mutex_lock(&verbs->mutex);

	int error = multicast_attach(qp->function, qp->shared, gid);

	pthread_mutex_unlock(&verbs->mutex);
	return verb_status(error);
}

int provider_detach_mcast(struct ibv_qp *verbs, const union ibv_gid *gid, uint16_t lid)
{
	(void)lid;
	pthread_mutex_lock(&verbs->mutex);

	int error = multicast_detach(to_qp(verbs)->shared, gid);

	pthread_mutex_unlock(&verbs->mutex);
	return verb_status(error);
}

/* Only a write's last byte is ordered after the others. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags)
{
	(void)qp, (void)opcode, (void)flags;
	return 0;
}
