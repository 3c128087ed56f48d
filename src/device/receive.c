#include "device/receive.h"

#include "base/units.h"
#include "device/qp_error.h"
#include "device/reason.h"
#include "device/receive_steps.h"
#include "device/responder.h"

/* A cursor is one word that says all it knows, so an SRQ's needs no lock. */
static HOT_INLINE mtr_cursor *wqe_cursor(const struct target *target)
{
	return target->srq ? &target->srq->receive.wqe_cursor : &target->qp->responder.receive.wqe_cursor;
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
	publish_receive(target, cqe, IBV_WC_RECV | status << CQE_STATUS_SHIFT, wqe, 0, psn);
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

	unlock_receives(target, true);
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
			exchange_psn(target->qp, resets, request->next_psn);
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
	complete_receive(target, request, cqe, wqe, 0);
	return VERDICT_DONE;
}

static bool can_defer(const struct agent *agent, const struct target *target, const struct request *request,
		      const struct buffer *to)
{
	return request->payload.bytes && request->is_last && !request->offset &&
	       to->private_space == target->cq->space &&
	       request->length <= deferred_max_bytes(agent, target->cq);
}

enum verdict receive_message(struct agent *agent, const struct target *target, struct request *request)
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
		receive_wqe_read(target->function, receive_ring(target), wqe_cursor(target), wqe,
				 request->length, &segments);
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
		complete_receive(target, request, cqe, wqe, 0);
		return VERDICT_DONE;
	}
	scatter_expect(target->function, target->cq, to.host_start, to.host_end);
	if (defer_receive(target, request, cqe, wqe))
		return VERDICT_DONE;
	shared_unlock(&target->cq->lock);
	return scatter_make_room(agent, target->function, target->cq) == DRAIN_BUSY ? VERDICT_BUSY
										    : VERDICT_STALE;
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
