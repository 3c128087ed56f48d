/* Direct WQEs: a small send or write that its poster hands straight to the responder's last step.
 *
 * A path says where a QP's sends land, and under which epoch the direct link found that they may. While that
 * epoch lasts, a request needs only the checks of its keys and its receive. This code handles success
 * alone: anything else leaves the WQE to the requester. */
#pragma once

#include "device/completer.h"
#include "device/grh.h"
#include "device/receive_steps.h"

/* From this many in a row, sends are a stream: their rate matters, and not the latency of each. */
enum { STREAM_SENDS = 8 };

/* Private to a QP's poster, and forgotten whenever the QP is modified. */
struct send_path {
	uint32_t space; /* that it was found in; 0 if there is no path */
	uint32_t max_bytes;
	uint32_t claimed; /* the number of the QP, or of the XRC SRQ */
	uint64_t epoch, home_epoch;
	struct target target;
	const void *last_wqe;
	struct ring_window wqes, wqes_ahead, indices_ahead;
	struct send_wqe datagram; /* for UD: the length and destination that `grh` is for */
	uint8_t grh[GRH_BYTES];
};

/* False where the requester has to look for itself. */
bool send_path_find(struct agent *agent, struct function *function, struct qp_context *qp,
		    const struct send_wqe *wqe, struct send_path *path) COLD;

/* A short send or plain write, with no marks. */
static inline bool is_direct_candidate(const struct send_wqe *wqe)
{
	uint32_t flags = WQE_FENCE | WQE_SIGNALED | WQE_SOLICITED | WQE_INLINE | OWNER_BIT;
	uint32_t opcode = wqe->head & ~flags;

	return opcode <= OP_SEND_IMM && opcode != OP_WRITE_IMM && wqe->length <= DEFERRED_MAX_BYTES;
}

static HOT_INLINE bool same_datagram(const struct send_wqe *a, const struct send_wqe *b)
{
	return (uint8_t)a->head == (uint8_t)b->head && a->length == b->length &&
	       a->datagram.qpn == b->datagram.qpn && a->datagram.qkey == b->datagram.qkey &&
	       !memcmp(&a->datagram.route, &b->datagram.route, sizeof(a->datagram.route)) &&
	       !memcmp(&a->ud.dgid, &b->ud.dgid, sizeof(a->ud.dgid));
}

/* NULL unless the bytes are in one piece in this process. Claims them. */
static HOT_INLINE char *direct_payload(struct agent *agent, struct function *function, struct qp_context *qp,
				       const struct send_wqe *wqe)
{
	struct key_use use = {.side = SIDE_LOCAL, .pd = qp->pd, .rights = AS_LKEY};
	uint64_t claim_bits = 0;
	struct extent from;

	if (wqe->head & WQE_INLINE || !wqe->length)
		return wqe->length <= inline_bytes_in_wqe(qp->type)
			       ? (char *)wqe->inline_data
			       : mtr_entry(function, &qp->sges, &qp->requester.sge_cursor,
					   qp->requester.done);
	if (wqe->segment_count != 1 || !segment_translate(agent, use, wqe->segments[0], &from, &claim_bits) ||
	    from.length != wqe->length || from.kind > EXTENT_SHARED)
		return NULL;
	store_relaxed(&agent->slot->claims[SIDE_LOCAL].keys, claim_bits);
	return from.bytes;
}

/* Whether the first buffer of a receive holds the message, in memory that a poll scatters to. */
static HOT_INLINE bool receive_fits(struct agent *agent, const struct target *target,
				    const struct data_segment *wqe, uint32_t length)
{
	struct data_segment segment = read_segment(wqe);
	uint64_t claim_bits = 0;
	struct extent to;

	if (segment.length < length)
		return false;
	segment.length = length;
	if (!segment_translate(agent, receive_key_use(receive_pd(target)), segment, &to, &claim_bits) ||
	    to.length != length || to.kind != EXTENT_PRIVATE || to.space != target->cq->space)
		return false;
	scatter_expect(target->function, target->cq, to.address, to.address + length);
	return true;
}

/* Fetches the lines that later messages will need, of those that the receiver is done with. CQEs are taken
 * only for a stream of messages: in a ping-pong, that would delay the poll that looks past this one. */
static HOT_INLINE void look_ahead(struct agent *agent, struct send_path *path, const struct target *target,
				  uint32_t produced)
{
	enum { WQES_AHEAD = 16, CQES_AHEAD = 12 };
	const struct receive_cursor *cursor =
		target->srq ? &target->srq->receive : &target->qp->responder.receive;
	uint32_t n = cursor->consumed + WQES_AHEAD;

	if (cursor->known_posted - cursor->consumed >= 2 * WQES_AHEAD) {
		if (target->srq) {
			const uint32_t *index = ring_aligned_entry(target->function, &target->srq->indices,
								   &path->indices_ahead, n, sizeof(*index));

			__builtin_prefetch(index + WQES_AHEAD);
			n = *index;
		}
		__builtin_prefetch(ring_entry(target->function, receive_ring(target), &path->wqes_ahead, n));
	}
	if (agent->streak++ >= STREAM_SENDS)
		prefetch_for_write(ring_entry(target->function, &target->cq->ring, &agent->last_cq.ahead,
					      produced + CQES_AHEAD));
}

/* Needs the CQ's lock. */
static HOT_INLINE struct cqe *next_cqe(struct agent *agent, const struct target *target)
{
	struct cq_context *cq = target->cq;
	uint64_t epoch = agent->visits[SIDE_REMOTE].epoch;

	if (unlikely(agent->last_cq.cq != cq || agent->last_cq.epoch != epoch))
		agent->last_cq = (struct cq_visit){.cq = cq, .epoch = epoch};
	return ring_entry(target->function, &cq->ring, &agent->last_cq.window, (uint32_t)cq->produced);
}

static HOT_INLINE bool fill_receive(struct agent *agent, struct send_path *path, const struct target *target,
				    const struct request *request)
{
	uint32_t n;

	if (unlikely(current_wqe(agent, target, &n)))
		return false;
	path->last_wqe = ring_entry(target->function, receive_ring(target), &path->wqes, n);
	return likely(!request->length || receive_fits(agent, target, path->last_wqe, request->length)) &&
	       likely(cq_has_room(target->function, target->cq)) &&
	       defer_receive(target, request, next_cqe(agent, target), n);
}

static HOT_INLINE bool deliver_directly(struct agent *agent, struct send_path *path,
					const struct target *target, const struct request *request,
					const uint32_t *psn)
{
	agent_set_mode(agent, AGENT_MEMCPY);
	if (unlikely(!lock_receives(agent, target)))
		return false;

	uint32_t produced = (uint32_t)target->cq->produced;

	if (unlikely(!agent_is_current(agent) || (psn && load_relaxed(&target->qp->responder.psn) != *psn) ||
		     !fill_receive(agent, path, target, request))) {
		shared_unlock(&target->cq->lock);
		return false;
	}
	look_ahead(agent, path, target, produced);
	return true;
}

/* Begins a turn at both ends of the path. False if that no longer holds. */
static HOT_INLINE bool enter_path(struct agent *agent, struct function *function, const struct qp_context *qp,
				  struct send_path *path, bool maybe_xrc)
{
	const struct target *target = &path->target;

	agent_begin(agent, SIDE_LOCAL, function, qp->qpn);
	agent_enter(agent, SIDE_REMOTE, target->function, path->claimed);
	if (likely(agent->visits[SIDE_REMOTE].epoch == path->epoch &&
		   (!maybe_xrc || load_acquire(&control_of(target->home)->epoch) == path->home_epoch) &&
		   load_acquire(&qp->state) == IBV_QPS_RTS && function_is_alive(target->function)))
		return true;
	path->space = 0;
	return false;
}

static HOT_INLINE uint32_t psn_after(const struct qp_context *qp, const struct send_wqe *wqe)
{
	return (uint32_t)low_bits(qp->requester.psn + packet_count(wqe->length, qp->mtu_shift), PSN_BITS);
}

/* Only to memory that both sides map: beside a system call, the general path costs nothing. */
static HOT_INLINE bool write_directly(struct agent *agent, struct function *function, struct qp_context *qp,
				      struct send_path *path, const struct send_wqe *wqe)
{
	struct qp_context *peer = path->target.qp;
	struct key_use use = {SIDE_REMOTE, path->target.pd, peer->qpn, AS_RKEY | IBV_ACCESS_REMOTE_WRITE};
	struct data_segment range = {wqe->length, wqe->remote.rkey, wqe->remote.address};
	uint64_t claim_bits = 0;
	struct extent to;

	if (!wqe->length || !enter_path(agent, function, qp, path, true) ||
	    !segment_translate(agent, use, range, &to, &claim_bits) || to.kind != EXTENT_SHARED ||
	    !to.bytes || to.length != wqe->length ||
	    !(peer->attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE) ||
	    load_relaxed(&peer->responder.psn) != qp->requester.psn)
		return false;

	const char *from = direct_payload(agent, function, qp, wqe);
	uint32_t resets = load_acquire(&peer->resets);

	store_relaxed(&agent->slot->claims[SIDE_REMOTE].keys, claim_bits);
	if (!from || !transfer_mapped(agent, to.bytes, from, wqe->length))
		return false;
	exchange_psn(peer, resets, psn_after(qp, wqe));
	return true;
}

static HOT_INLINE bool send_directly(struct agent *agent, struct function *function, struct qp_context *qp,
				     struct send_path *path, const struct send_wqe *wqe, bool datagram,
				     bool shared_queue)
{
	struct target target = path->target;

	/* With many QPs these miss every cache; this way they do so together. */
	__builtin_prefetch(&target.qp->responder);
	__builtin_prefetch((const struct data_segment *)path->last_wqe + 1);
	if (!shared_queue) { /* known already, but not to the compiler */
		target.srq = NULL;
		target.home = target.function;
	}
	if (unlikely(!enter_path(agent, function, qp, path, shared_queue)))
		return false;

	struct request request = {
		.opcode = (uint8_t)wqe->head,
		.solicited = wqe->head & WQE_SOLICITED,
		.in_stream = agent->streak >= STREAM_SENDS,
		.length = wqe->length + (datagram ? GRH_BYTES : 0),
		.immediate = wqe->immediate,
		.source = datagram ? datagram_source(path->grh, qp->qpn) : qp->qpn,
		.next_psn = datagram ? 0 : psn_after(qp, wqe),
		.grh = datagram ? path->grh : NULL,
		.payload = plain_buffer(direct_payload(agent, function, qp, wqe), wqe->length),
	};

	return likely(request.payload.bytes) &&
	       deliver_directly(agent, path, &target, &request, datagram ? NULL : &qp->requester.psn);
}

/* Carries out a candidate that is WQE `done` of a QP not handed over, if the path allows. Its poster built
 * it, so it is trusted. If this fails the requester takes over, which may find that only the CQE is missing.
 */
static HOT_INLINE bool direct_wqe(struct agent *agent, struct function *function, struct qp_context *qp,
				  struct send_path *path, const struct send_wqe *wqe)
{
	bool sent, known = path->space == agent->space;

	if (unlikely(qp->type > IBV_QPT_UC))
		known = known && (qp->type == IBV_QPT_UD ? same_datagram(wqe, &path->datagram)
							 : wqe->xrc_srqn == path->claimed);
	if (unlikely(!known && !send_path_find(agent, function, qp, wqe, path)) ||
	    wqe->length > path->max_bytes)
		return false;
	if ((uint8_t)wqe->head == OP_WRITE)
		sent = write_directly(agent, function, qp, path, wqe);
	else if (qp->type == IBV_QPT_UD)
		sent = send_directly(agent, function, qp, path, wqe, true, true);
	else if (path->target.srq)
		sent = send_directly(agent, function, qp, path, wqe, false, true);
	else
		sent = send_directly(agent, function, qp, path, wqe, false, false);
	if (likely(sent)) {
		qp->requester.psn = psn_after(qp, wqe);
		agent_count(agent, COUNT_REQUESTS, 1);
		agent_count(agent, COUNT_BYTES, wqe->length);
		if (wqe->head & WQE_SIGNALED || qp->signal_all)
			sent = send_complete(agent, function, qp, wqe, IBV_WC_SUCCESS, 0);
		else
			qp->requester.done++;
	}
	agent_leave(agent);
	return sent;
}
