/* The steps by which a message takes a receive WQE and completes it, under the lock of the CQ. */
#pragma once

#include "device/scatter.h"
#include "device/srq.h"

/* Takes the CQ's lock, and makes sure that no one else is filling the current receive. */
static HOT_INLINE bool lock_receives(struct agent *agent, const struct target *target)
{
	struct responder *responder = &target->qp->responder;

	if (unlikely(!cq_trylock(agent, target->function, target->cq)))
		return false;
	if (unlikely(responder->resets_seen != load_relaxed(&target->qp->resets))) {
		responder->resets_seen = load_acquire(&target->qp->resets);
		responder->receive.consumed = responder->receive.known_posted = target->qp->rq_start;
	}
	if (likely(!load_relaxed(&responder->placing)))
		return true;
	shared_unlock(&target->cq->lock);
	if (revocable_trylock(&responder->placing, agent))
		revocable_unlock(&responder->placing, agent);
	return false;
}

/* The WQE that the next message goes to. Needs the lock. */
static HOT_INLINE enum verdict current_wqe(struct agent *agent, const struct target *target, uint32_t *wqe)
{
	struct responder *responder = &target->qp->responder;
	struct receive_cursor *cursor = &responder->receive;

	if (target->srq) {
		bool holds =
			load_relaxed(&responder->held).number && responder->held_srqn == target->srq->number;
		enum verdict verdict = holds ? VERDICT_DONE : srq_take(agent, target);

		*wqe = load_relaxed(&responder->held).number - 1;
		return verdict;
	}
	*wqe = cursor->consumed;
	if (cursor->known_posted == *wqe)
		cursor->known_posted =
			load_acquire(&qp_record(target->function, target->qp)->receives_posted);
	return cursor->known_posted == *wqe ? VERDICT_RNR : VERDICT_DONE;
}

static HOT_INLINE const struct ring *receive_ring(const struct target *target)
{
	return target->srq ? &target->srq->wqes : &target->qp->rq;
}

/* An SRQ's keys are in its own PD, which need not be the QP's. */
static HOT_INLINE uint32_t receive_pd(const struct target *target)
{
	return target->srq ? target->srq->pd : target->pd;
}

static HOT_INLINE void publish_receive(const struct target *target, struct cqe *cqe, uint32_t head,
				       uint32_t wqe, uint32_t source, uint32_t psn)
{
	struct qp_context *qp = target->qp;
	bool xrc = target->home != target->function;

	cqe->queue = xrc ? srq_index(target->function, target->srq) : qp->index;
	cqe->source = xrc ? qp->qpn : source;
	cq_publish(target->cq, cqe, head | (xrc ? CQE_XRC : 0), qp, wqe, psn);
}

static HOT_INLINE void unlock_receives(const struct target *target, bool solicited)
{
	cq_unlock_and_notify(target->function, target->cq, solicited);
	if (target->srq && load_relaxed(&target->srq->limit))
		srq_check_limit(target->function, target->srq);
}

static HOT_INLINE void complete_receive(const struct target *target, const struct request *request,
					struct cqe *cqe, uint32_t wqe, uint32_t data_flags)
{
	static const uint32_t heads[OPCODES] = {
		[OP_SEND] = IBV_WC_RECV,
		[OP_SEND_IMM] = IBV_WC_RECV | IBV_WC_WITH_IMM << CQE_WC_FLAGS_SHIFT,
		[OP_SEND_INV] = IBV_WC_RECV | IBV_WC_WITH_INV << CQE_WC_FLAGS_SHIFT,
		[OP_WRITE_IMM] = IBV_WC_RECV_RDMA_WITH_IMM | IBV_WC_WITH_IMM << CQE_WC_FLAGS_SHIFT,
	};
	uint32_t grh = request->grh ? IBV_WC_GRH << CQE_WC_FLAGS_SHIFT : 0;

	cqe->byte_count = request->length;
	cqe->immediate = request->immediate;
	publish_receive(target, cqe,
			heads[request->opcode] | grh | (request->in_stream ? CQE_IN_STREAM : 0) | data_flags,
			wqe, request->source, request->next_psn);
	unlock_receives(target, request->solicited);
}

/* The longest message that is left for a poll. Within one process, a long one is quicker to copy once. */
static inline uint32_t deferred_max_bytes(const struct agent *agent, const struct cq_context *cq)
{
	return cq->space == agent->space ? 256 : DEFERRED_MAX_BYTES;
}

/* Completes the receive, leaving its message for the poll, and unlocks. False, with nothing done, if the
 * data ring has no room. */
static HOT_INLINE bool defer_receive(const struct target *target, const struct request *request,
				     struct cqe *cqe, uint32_t wqe)
{
	struct cq_context *cq = target->cq;
	uint32_t flags = request->grh && !request->grh[0] ? CQE_DATA_AFTER_GAP : 0;
	uint32_t length = stored_length(flags, request->length);
	uint32_t position;
	char *to = (char *)cqe->payload;

	if (length <= sizeof(cqe->payload) - (cq->flags & CQ_TIMESTAMPS ? sizeof(cqe->timestamp_ns) : 0)) {
		flags |= CQE_DATA_INLINE;
	} else if (data_ring_reserve(target->function, cq, length, &position)) {
		to = data_ring_at(target->function, cq, position, length);
		cqe->data_position = position;
		cq->redo_data_produced = data_ring_end(position, length);
		flags |= CQE_DATA_IN_RING;
	} else {
		return false;
	}

	uint32_t header = length - (uint32_t)request->payload.length;

	if (request->grh)
		copy_bytes(to, request->grh + GRH_BYTES - header, header);
	copy_bytes(to + header, request->payload.bytes, request->payload.length);
	complete_receive(target, request, cqe, wqe, flags);
	return true;
}
