#include "device/receive.h"

#include "base/units.h"
#include "device/qp_error.h"
#include "device/reason.h"
#include "device/responder.h"
#include "device/scatter.h"
#include "device/srq.h"

static COLD void restart_after_reset(struct qp_context *qp)
{
	struct responder *responder = &qp->responder;

	responder->resets_seen = load_acquire(&qp->resets);
	responder->receive.consumed = responder->receive.known_posted = qp->rq_start;
}

/* Takes the CQ's lock, and makes sure that no one else is filling the current receive. */
static HOT_INLINE bool lock_receives(struct agent *agent, const struct target *target)
{
	struct responder *responder = &target->qp->responder;

	if (unlikely(!cq_trylock(agent, target->function, target->cq)))
		return false;
	if (unlikely(responder->resets_seen != load_relaxed(&target->qp->resets)))
		restart_after_reset(target->qp);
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

/* A cursor is one word that says all it knows, so an SRQ's needs no lock. */
static HOT_INLINE mtr_cursor *wqe_cursor(const struct target *target)
{
	return target->srq ? &target->srq->receive.wqe_cursor : &target->qp->responder.receive.wqe_cursor;
}

/* An SRQ's keys are in its own PD, which need not be the QP's. */
static HOT_INLINE uint32_t receive_pd(const struct target *target)
{
	return target->srq ? target->srq->pd : target->pd;
}

bool receive_is_posted(const struct target *target)
{
	const struct qp_context *qp = target->qp;
	const struct receive_cursor *cursor = target->srq ? &target->srq->receive : &qp->responder.receive;
	const struct queue_record *record =
		target->srq ? srq_record(target->function, target->srq) : qp_record(target->function, qp);

	if (!target->srq && qp->responder.resets_seen != load_acquire(&qp->resets))
		return load_relaxed(&record->receives_posted) != qp->rq_start;
	return cursor->known_posted != cursor->consumed || load_relaxed(&qp->responder.held).number ||
	       load_relaxed(&record->receives_posted) != cursor->consumed;
}

static HOT_INLINE void publish(const struct target *target, struct cqe *cqe, uint32_t head, uint32_t wqe,
			       uint32_t source, uint32_t psn)
{
	struct qp_context *qp = target->qp;
	bool xrc = target->home != target->function;

	cqe->queue = xrc ? srq_index(target->function, target->srq) : qp->index;
	cqe->source = xrc ? qp->qpn : source;
	cq_publish(target->cq, cqe, head | (xrc ? CQE_XRC : 0), qp, wqe, psn);
}

static HOT_INLINE void unlock_and_notify(const struct target *target, bool solicited)
{
	cq_unlock_and_notify(target->function, target->cq, solicited);
	if (target->srq)
		srq_check_limit(target->function, target->srq);
}

/* A CQ that has no room loses the CQE. Needs the lock. */
static bool publish_error(const struct target *target, uint32_t wqe, enum ibv_wc_status status,
			  uint32_t reason)
{
	struct cqe *cqe = cq_reserve(target->function, target->cq);
	uint32_t psn = load_relaxed(&target->qp->responder.psn);

	if (!cqe) {
		retire_wqe(target->qp, true, wqe, psn);
		return false;
	}
	cqe->byte_count = 0;
	cqe->immediate = 0;
	cqe->reason = reason;
	publish(target, cqe, IBV_WC_RECV | status << CQE_STATUS_SHIFT, wqe, 0, psn);
	return true;
}

/* Ends the current WQE with an error, takes its QP with it, and unlocks. The state changes first, so that
 * whoever polls the error finds the QP in it. */
static COLD void fail_wqe(struct agent *agent, const struct target *target, uint32_t wqe,
			  enum ibv_wc_status status)
{
	struct reason cause = agent->cause;

	qp_set_error(target->home, target->qp);

	bool published = publish_error(target, wqe, status, reason_store(target->function, agent));

	unlock_and_notify(target, true);
	if (!published)
		cq_tolerates_overrun(agent, target->function, target->cq);
	agent->cause = cause;
}

/* The receive cannot take the message: agent->cause says what is wrong with it. Unlocks. */
static COLD enum verdict reject(struct agent *agent, const struct target *target, uint32_t wqe,
				enum ibv_wc_status status)
{
	agent_blame(agent, "QP %#x receive %s", target->qp->qpn, agent->cause.text);
	fail_wqe(agent, target, wqe, status);
	qp_flush_after_error(agent, target->home, target->qp);
	return because(agent,
		       status == IBV_WC_LOC_LEN_ERR ? VERDICT_INVALID_REQUEST : VERDICT_OPERATION_ERROR,
		       "was refused: peer %s", agent->cause.text);
}

static COLD enum verdict reject_unfit(struct agent *agent, const struct target *target,
				      const struct request *request, uint32_t wqe, uint64_t room)
{
	if (!agent_is_current(agent)) {
		shared_unlock(&target->cq->lock);
		return VERDICT_STALE;
	}
	if (room >= request->length)
		return reject(agent, target, wqe, IBV_WC_LOC_PROT_ERR);
	agent_blame(agent, "of %s is too short for a message of %s%s%s from QP %#x", SIZE(room),
		    request->is_last ? "" : "at least ", SIZE(request->length),
		    request->grh ? ", its 40-byte header included," : "",
		    (uint32_t)low_bits(request->source, NUMBER_BITS));
	return reject(agent, target, wqe, IBV_WC_LOC_LEN_ERR);
}

/* The CQ has no room. Unlocks. */
static COLD enum verdict overrun(struct agent *agent, const struct target *target, uint32_t wqe, uint32_t psn)
{
	retire_wqe(target->qp, true, wqe, psn);
	shared_unlock(&target->cq->lock);
	if (cq_tolerates_overrun(agent, target->function, target->cq))
		return VERDICT_DONE;
	agent_blame(agent, "QP %#x receive %s", target->qp->qpn, agent->cause.text);
	qp_fail(agent, target->home, target->qp, IBV_EVENT_QP_FATAL);
	return because(agent, VERDICT_OPERATION_ERROR, "was refused: peer %s", agent->cause.text);
}

static HOT_INLINE void complete(const struct target *target, const struct request *request, struct cqe *cqe,
				uint32_t wqe, uint32_t data_flags)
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
	publish(target, cqe, heads[request->opcode] | grh | data_flags, wqe, request->source,
		request->next_psn);
	unlock_and_notify(target, request->solicited);
}

/* Leaves the message for the poll. Unlocks. */
static HOT_INLINE enum verdict defer(struct agent *agent, const struct target *target,
				     const struct request *request, struct cqe *cqe, uint32_t wqe)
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
		shared_unlock(&cq->lock);
		return scatter_make_room(agent, target->function, cq) == DRAIN_BUSY ? VERDICT_BUSY
										    : VERDICT_STALE;
	}

	uint32_t header = length - (uint32_t)request->payload.length;

	if (request->grh)
		copy_bytes(to, request->grh + GRH_BYTES - header, header);
	copy_bytes(to + header, request->payload.bytes, request->payload.length);
	complete(target, request, cqe, wqe, flags);
	return VERDICT_DONE;
}

static enum verdict fill(struct agent *agent, const struct target *target, struct request *request,
			 const struct buffer *to)
{
	struct buffer header = plain_buffer(request->grh, request->grh ? GRH_BYTES : 0);
	struct transfer transfer = {to, &request->payload, request->offset + header.length, 0,
				    (uint32_t)request->payload.length};
	enum verdict verdict = verdict_of_drain(scatter_drain_before(agent, target->function, to));

	if (verdict == VERDICT_DONE && header.length)
		verdict = verdict_of_transfer(transfer_all(agent, to, &header, GRH_BYTES), false);
	return verdict ? verdict
		       : verdict_of_transfer(transfer_run(agent, &transfer, &request->moved), false);
}

/* Copies the piece to the receive's buffers, holding `placing` instead of the lock. Unlocks. */
static enum verdict place(struct agent *agent, const struct target *target, struct request *request,
			  const struct buffer *to, uint32_t wqe)
{
	struct responder *responder = &target->qp->responder;
	uint32_t resets = responder->resets_seen;

	store_relaxed(&responder->placing, agent->id);
	shared_unlock(&target->cq->lock);

	enum verdict verdict = fill(agent, target, request, to);
	bool completes = verdict == VERDICT_ACCESS_ERROR || (verdict == VERDICT_DONE && request->is_last);

	if (completes && !cq_trylock(agent, target->function, target->cq))
		completes = false, verdict = VERDICT_BUSY;
	if (!completes) {
		if (verdict == VERDICT_DONE)
			store_relaxed(&responder->psn, request->next_psn);
		revocable_unlock(&responder->placing, agent);
		return verdict;
	}

	bool undisturbed = load_relaxed(&responder->placing) == agent->id;

	revocable_unlock(&responder->placing, agent);
	if (!undisturbed || resets != load_relaxed(&target->qp->resets)) {
		shared_unlock(&target->cq->lock);
		return VERDICT_STALE;
	}
	if (verdict != VERDICT_DONE)
		return reject(agent, target, wqe, IBV_WC_LOC_PROT_ERR);

	struct cqe *cqe = cq_reserve(target->function, target->cq);

	if (!cqe)
		return overrun(agent, target, wqe, request->next_psn);
	complete(target, request, cqe, wqe, 0);
	return VERDICT_DONE;
}

static HOT_INLINE bool can_defer(const struct agent *agent, const struct target *target,
				 const struct request *request, const struct buffer *to)
{
	uint32_t space = target->cq->space;

	/* Within one process, a long message is quicker to copy once. */
	return request->payload.bytes && request->is_last && !request->offset && to->private_space == space &&
	       request->length <= (space == agent->space ? 256 : DEFERRED_MAX_BYTES);
}

HOT_INLINE enum verdict receive_message(struct agent *agent, const struct target *target,
					struct request *request)
{
	struct receive_segments segments;
	struct buffer to;
	uint32_t wqe;

	/* Taking the lock is the fence that this claim needs. */
	buffer_claim(agent, &request->payload);
	agent_set_mode(agent, AGENT_MEMCPY);
	if (unlikely(!lock_receives(agent, target)))
		return VERDICT_BUSY;

	enum verdict verdict =
		likely(agent_is_current(agent)) ? current_wqe(agent, target, &wqe) : VERDICT_STALE;

	if (unlikely(verdict)) {
		shared_unlock(&target->cq->lock);
		return verdict;
	}

	bool has_data = request->opcode != OP_WRITE_IMM && request->length;

	if (has_data) {
		receive_wqe_read(target->function, target->srq ? &target->srq->wqes : &target->qp->rq,
				 wqe_cursor(target), wqe, request->length, &segments);
		if (unlikely(segments.length < request->length ||
			     !buffer_check(agent, &to, receive_key_use(receive_pd(target)), segments.list,
					   segments.count)))
			return reject_unfit(agent, target, request, wqe, segments.length);
		if (!can_defer(agent, target, request, &to))
			return place(agent, target, request, &to, wqe);
	}

	struct cqe *cqe = cq_reserve(target->function, target->cq);

	if (unlikely(!cqe))
		return overrun(agent, target, wqe, request->next_psn);
	if (!has_data) {
		complete(target, request, cqe, wqe, 0);
		return VERDICT_DONE;
	}
	scatter_expect(target->function, target->cq, to.host_start, to.host_end);
	return defer(agent, target, request, cqe, wqe);
}

bool receive_fail(struct agent *agent, const struct target *target, enum ibv_wc_status status)
{
	uint32_t wqe;

	if (!lock_receives(agent, target))
		return false;
	if (!agent_is_current(agent) || current_wqe(agent, target, &wqe)) {
		shared_unlock(&target->cq->lock);
		return false;
	}
	fail_wqe(agent, target, wqe, status);
	return true;
}

bool receive_flush(struct agent *agent, const struct target *target)
{
	struct qp_context *qp = target->qp;
	uint32_t flushed = 0, wqe;
	bool lost = false;

	if (!lock_receives(agent, target))
		return false;
	while (load_relaxed(&qp->state) == IBV_QPS_ERR && load_relaxed(&qp->slot.live) &&
	       flushed < 2 * MAX_WQES && (!target->srq || load_relaxed(&qp->responder.held).number) &&
	       !current_wqe(agent, target, &wqe)) {
		lost |= !publish_error(target, wqe, IBV_WC_WR_FLUSH_ERR, 0);
		flushed++;
	}
	if (flushed)
		cq_unlock_and_notify(target->function, target->cq, true);
	else
		shared_unlock(&target->cq->lock);
	if (lost)
		cq_tolerates_overrun(agent, target->function, target->cq);
	return true;
}
