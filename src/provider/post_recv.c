/* Posting receives, to an RQ or an SRQ. The record doorbell is all that the engine needs. */
#include "base/libfabric.h"
#include "device/opcodes.h"
#include "device/qp_error.h"
#include "provider/observer.h"

enum { WQES_AHEAD = 16 };

/* Programs post the same buffers lap after lap. A WQE that is right already is left alone, so that its line
 * stays in the sender's cache too. True if this one changed. */
static HOT_INLINE bool fill_receive_wqe(struct data_segment *wqe, const struct ring *ring,
					const struct ibv_recv_wr *wr)
{
	const struct data_segment *end = wqe + bit(ring->stride_shift - SEGMENT_SHIFT);
	bool changed = false;

	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		if (unlikely(!sge->length))
			continue;
		if (wqe->address != sge->addr || wqe->length != sge->length || wqe->lkey != sge->lkey) {
			*wqe = (struct data_segment){sge->length, sge->lkey, sge->addr};
			changed = true;
		}
		wqe++;
	}
	if (wqe < end && wqe->length)
		wqe->length = 0;
	return changed;
}

static COLD int refuse_receive(const struct qp *qp, const struct ibv_recv_wr *wr)
{
	uint32_t qpn = qp->verbs.qp_num;

	if (qp->verbs.srq)
		return refuse(EINVAL, "QP %#x takes its receives from an SRQ: use ibv_post_srq_recv", qpn);
	if (load_relaxed(&qp->shared->state) == IBV_QPS_RESET)
		return refuse(EINVAL, "QP %#x is in RESET, and takes receives only from INIT on", qpn);
	if (!qp->rq.depth)
		return refuse(EINVAL, "QP %#x has no receive queue", qpn);
	if ((uint32_t)wr->num_sge > qp->rq.max_sge)
		return refuse(EINVAL, "a receive has %d SGEs, but QP %#x has max_recv_sge %u", wr->num_sge,
			      qpn, qp->rq.max_sge);
	/* rxm offers more receives than it has room for, and takes ENOMEM as "not now". */
	if (process_uses_libfabric())
		return ENOMEM;
	return refuse(ENOMEM, "the receive queue of QP %#x is full: %u requests are posted or not yet polled",
		      qpn, qp->rq.depth);
}

static COLD void flush_receives(struct qp *qp)
{
	struct agent *agent = agent_self();

	if (!agent)
		return;
	agent_begin(agent, SIDE_LOCAL, qp->function, qp->verbs.qp_num);
	qp_flush_receives(agent, qp->function, qp->shared);
	agent_leave(agent);
}

int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct qp *qp = to_qp(verbs);
	struct work_queue *rq = &qp->rq;
	const struct ring *ring = &qp->shared->rq;
	int error = 0;

	thread_lock(&rq->lock);
	for (bool in_reset = load_relaxed(&qp->shared->state) == IBV_QPS_RESET; wr; wr = wr->next) {
		if (unlikely(in_reset || (uint32_t)wr->num_sge > rq->max_sge || work_queue_is_full(rq))) {
			error = verb_status(refuse_receive(qp, wr));
			*bad_wr = wr;
			break;
		}
		/* Later WQEs will change too, and this thread's next lock would wait for their lines. */
		if (fill_receive_wqe(ring_entry(qp->function, ring, &rq->window, rq->head), ring, wr))
			prefetch_for_write(
				ring_entry(qp->function, ring, &qp->rq_ahead, rq->head + WQES_AHEAD));
		OBSERVE(receive_built, qp, NULL, rq->head, wr);
		*wr_id_slot(rq, rq->head++) = wr->wr_id;
	}
	/* Pairs with the acquire in current_wqe(). For the missing fence, see qp_flush_after_error(). */
	store_release(&qp->record->receives_posted, rq->head);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(load_relaxed(&qp->shared->state) == IBV_QPS_ERR))
		flush_receives(qp);
	thread_unlock(&rq->lock);
	return error;
}

/* The lowest free WQE, in two steps whatever the depth. False if there is none. */
static HOT_INLINE bool take_free_wqe(struct srq *srq, uint32_t *wqe)
{
	for (uint32_t i = 0; i < ARRAY_SIZE(srq->free_summary); i++) {
		if (!srq->free_summary[i])
			continue;

		uint32_t word = i * 64 + (uint32_t)__builtin_ctzll(srq->free_summary[i]);
		uint64_t *bits = &srq->free_wqes[word];

		*wqe = word * 64 + (uint32_t)__builtin_ctzll(*bits);
		*bits &= *bits - 1;
		if (!*bits)
			srq->free_summary[i] &= ~bit(word);
		return true;
	}
	return false;
}

static COLD int refuse_shared_receive(const struct srq *srq, const struct ibv_recv_wr *wr)
{
	if ((uint32_t)wr->num_sge > srq->max_sge)
		return refuse(EINVAL, "a receive has %d SGEs, but SRQ %u has max_sge %u", wr->num_sge,
			      srq->verbs.handle, srq->max_sge);
	return refuse(ENOMEM, "SRQ %u is full: %u requests are posted or not yet polled", srq->verbs.handle,
		      (uint32_t)bit(srq->shared->wqes.depth_shift));
}

int post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct srq *srq = to_srq(verbs);
	const struct srq_context *shared = srq->shared;
	int error = 0;
	uint32_t wqe;

	thread_lock(&srq->lock);
	for (; wr; wr = wr->next) {
		if (unlikely((uint32_t)wr->num_sge > srq->max_sge || !take_free_wqe(srq, &wqe))) {
			error = verb_status(refuse_shared_receive(srq, wr));
			*bad_wr = wr;
			break;
		}
		fill_receive_wqe(ring_entry(srq->function, &shared->wqes, &srq->wqes, wqe), &shared->wqes,
				 wr);
		OBSERVE(receive_built, NULL, srq, wqe, wr);
		srq->wr_ids[wqe] = wr->wr_id;

		uint32_t *index = ring_aligned_entry(srq->function, &shared->indices, &srq->indices,
						     srq->head++, sizeof(*index));

		if (*index != wqe)
			*index = wqe;
	}
	/* Pairs with the acquire in srq_take(). */
	store_release(&srq->record->receives_posted, srq->head);
	thread_unlock(&srq->lock);
	return error;
}
