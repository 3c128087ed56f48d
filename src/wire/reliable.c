#include "wire/reliable.h"

#include "base/sys.h"
#include "device/completer.h"
#include "device/cq.h"
#include "device/retry.h"
#include "wire/blame.h"
#include "wire/flight.h"
#include "wire/owed_ack.h"
#include "wire/requests.h"
#include "wire/segments.h"
#include "wire/wire.h"

#include <errno.h>

/* One go at sending. `cursor` runs ahead, and becomes the QP's with each burst that goes out. */
struct push {
	struct agent *agent;
	struct function *function;
	struct qp_context *qp;
	struct sender sender;
	struct send_cursor cursor;
	uint32_t window;
	uint64_t now;
	bool blocked; /* by a full socket */
};

static uint32_t *oldest_psn(struct qp_context *qp, uint32_t wqe)
{
	return &qp->wire.requester.oldest_psn[wqe % 2];
}

static struct send_cursor current_cursor(struct qp_context *qp)
{
	const struct wire_requester *wire = &qp->wire.requester;
	uint32_t oldest = qp->requester.done;
	struct send_cursor cursor = wire->cursor;

	if (!wire->has_cursor || cursor.psn == wire->acknowledged ||
	    cursor.psn - wire->acknowledged > unacknowledged(wire) || cursor.wqe - oldest > MAX_WQES)
		return (struct send_cursor){oldest, *oldest_psn(qp, oldest), wire->acknowledged, 0};
	return cursor;
}

/* What may have gone out is noted first, so that its answer counts even if this agent dies. */
static bool flush(struct push *push)
{
	struct wire_requester *wire = &push->qp->wire.requester;
	const struct send_cursor *cursor = &push->cursor;
	uint32_t unsent = wire->unsent, started = wire->started;
	uint32_t starting = cursor->wqe + (cursor->psn != cursor->wqe_psn);

	flight_depart(wire, cursor->psn, push->now);
	if ((int32_t)(starting - started) > 0)
		wire->started = starting;
	wire->has_cursor = false;
	fence_stores();

	int error = sender_flush(&push->sender);

	push->blocked = error == EAGAIN;
	if (push->blocked) {
		wire->unsent = unsent;
		wire->started = started;
	} else {
		wire->send_error = error;
		wire->cursor = *cursor;
	}
	fence_stores();
	wire->has_cursor = true;
	return !push->blocked;
}

static uint32_t in_flight(const struct push *push)
{
	return push->cursor.psn - push->qp->wire.requester.acknowledged;
}

/* A system call costs as much as several packets, so a long message waits until it can fill one. */
static bool is_worth_a_call(const struct push *push, uint32_t psns_left)
{
	uint32_t room = push->window - MIN(in_flight(push), push->window);

	return room >=
	       MIN(MIN(psns_left, push->window / 2), shift_down(BURST_MAX_BYTES, push->qp->mtu_shift));
}

static bool may_send(const struct push *push, const struct send_work *work, uint32_t psns)
{
	const struct send_cursor *cursor = &push->cursor;

	if (!in_flight(push))
		return true;
	if (work->wqe.head & WQE_FENCE && cursor->psn == cursor->wqe_psn)
		return false;
	if (awaits_response(work->request.opcode) && cursor->fetches >= push->qp->attr.max_rd_atomic)
		return false;
	return in_flight(push) + psns <= push->window;
}

/* A few ACKs to a window keep it open. */
static bool wants_ack(const struct push *push, const struct packet *packet)
{
	enum { ACKS_PER_WINDOW = 4 };

	return packet->is_last || in_flight(push) + 1 >= push->window ||
	       !low_bits(packet->psn + 1, log2_up(push->window / ACKS_PER_WINDOW));
}

/* Gives the PSNs that the packet takes. */
static uint32_t limit_read(const struct qp_context *qp, struct packet *packet, uint32_t index)
{
	uint32_t rest_of_part = read_part(qp) - index % read_part(qp);

	packet->length = (uint32_t)MIN(packet->length, shift_up(rest_of_part, qp->mtu_shift));
	return packet_count(packet->length, qp->mtu_shift);
}

/* Sends the cursor's WQE. VERDICT_BUSY if some of it has to wait. */
static enum verdict push_wqe(struct push *push, const struct send_work *work)
{
	struct qp_context *qp = push->qp;
	struct send_cursor *cursor = &push->cursor;
	struct outgoing_message message = {.agent = push->agent, .qp = qp, .work = work};
	uint32_t count = psn_count(&work->wqe, qp->mtu_shift);

	if (!is_worth_a_call(push, count - (cursor->psn - cursor->wqe_psn)))
		return VERDICT_BUSY;
	for (uint32_t index; (index = cursor->psn - cursor->wqe_psn) < count;) {
		struct packet packet = message_packet(&message, index);
		uint32_t psns = packet.kind == OP_READ ? limit_read(qp, &packet, index) : 1;

		packet.psn = cursor->psn;
		packet.wants_ack = wants_ack(push, &packet);
		if (!may_send(push, work, psns) || (!sender_fits(&push->sender, &packet) && !flush(push)))
			return VERDICT_BUSY;

		enum verdict verdict = message_add(&message, &push->sender, &packet, index);

		if (verdict)
			return verdict;
		if (in_flight(push) < unacknowledged(&qp->wire.requester))
			agent_count(push->agent, COUNT_PACKETS_RESENT, 1);
		cursor->psn += psns;
		cursor->fetches += awaits_response(packet.kind);
	}
	*cursor = (struct send_cursor){cursor->wqe + 1, cursor->psn, cursor->psn, cursor->fetches};
	return VERDICT_DONE;
}

/* The first WQE that is not to be sent. A peer that was not ready gets one message to try. */
static uint32_t end_of_work(const struct push *push)
{
	const struct requester *requester = &push->qp->requester;

	if (requester->stall == STALL_RNR)
		return requester->done + 1;
	if (load_relaxed(&push->qp->state) == IBV_QPS_SQD)
		return load_relaxed(&requester->drain_at);
	return load_acquire(&qp_record(push->function, push->qp)->sends_posted);
}

static enum step wait_for_answers(struct qp_context *qp, bool blocked)
{
	struct requester *requester = &qp->requester;

	if (blocked) {
		retry_when_free(requester);
		return STEP_STALLED;
	}
	if (requester->stall != STALL_RNR)
		requester->stall = STALL_IN_FLIGHT;
	store_relaxed(&requester->deadline_ns, flight_deadline(qp));
	return STEP_STALLED;
}

/* A WQE that sends nothing, or that fails, holds up the rest until it is the oldest. */
static enum step push_all(struct push *push)
{
	struct agent *agent = push->agent;
	struct qp_context *qp = push->qp;
	uint32_t oldest = qp->requester.done, end = end_of_work(push), psn = push->cursor.psn;
	enum verdict verdict = VERDICT_DONE;
	struct send_work work;

	while (!verdict && end - push->cursor.wqe - 1 < MAX_WQES) {
		enum ibv_wc_status status =
			send_wqe_fetch(agent, push->function, qp, push->cursor.wqe, &work);

		if (!status && !(work.info->traits & IS_LOCAL)) {
			verdict = push_wqe(push, &work);
		} else if (push->cursor.wqe != oldest) {
			break;
		} else {
			*oldest_psn(qp, oldest + 1) = *oldest_psn(qp, oldest);
			return requester_keep_at_home(agent, push->function, qp, &work, status);
		}
	}
	if (!push->blocked && push->cursor.psn != psn) {
		uint64_t ticket = owed_ack_join(&push->sender, qp);

		if (flush(push))
			owed_ack_forget(ticket);
	}
	if (verdict == VERDICT_STALE || (verdict > VERDICT_BUSY && push->cursor.wqe == oldest))
		return requester_conclude(agent, push->function, qp, &work, verdict);
	return wait_for_answers(qp, push->blocked);
}

static enum step retire(struct agent *agent, struct function *function, struct qp_context *qp,
			struct send_work *work, uint32_t end_psn)
{
	*oldest_psn(qp, qp->requester.done + 1) = end_psn;
	qp->requester.psn = psn_wrap(end_psn);
	return requester_conclude(agent, function, qp, work, VERDICT_DONE);
}

static COLD enum step obey_nak(struct agent *agent, struct function *function, struct qp_context *qp,
			       struct send_work *work)
{
	struct wire_requester *wire = &qp->wire.requester;
	enum verdict verdict = MIN(wire->verdict, VERDICT_PAYLOAD_FAULT);

	wire->verdict = VERDICT_DONE;
	wire->has_cursor = false;
	wire->timed_since_ns = 0;
	work->info = &opcode_table[(uint8_t)work->wqe.head % OPCODES];
	work->request = (struct request){.opcode = (uint8_t)work->wqe.head, .rnr_timer = wire->rnr_timer};
	store_relaxed(&qp->requester.deadline_ns, 0);
	if (verdict != VERDICT_RNR)
		blame_refusal(agent, function, qp, &work->wqe, verdict);

	enum step step = requester_conclude(agent, function, qp, work, verdict);

	wire->waiting_since_ns = wire->sent_at_ns = load_relaxed(&qp->requester.deadline_ns);
	return step;
}

enum step reliable_attempt(struct agent *agent, struct function *function, struct qp_context *qp)
{
	struct requester *requester = &qp->requester;
	struct wire_requester *wire = &qp->wire.requester;
	uint32_t first_psn = *oldest_psn(qp, requester->done);
	struct send_work work;

	send_wqe_copy(function, qp, requester->done, &work.wqe);
	if (wire->acknowledged - first_psn >= psn_count(&work.wqe, qp->mtu_shift))
		return retire(agent, function, qp, &work, first_psn + psn_count(&work.wqe, qp->mtu_shift));
	if (unlikely(wire->verdict))
		return obey_nak(agent, function, qp, &work);

	struct push push = {.agent = agent, .function = function, .qp = qp, .now = now_ns()};
	struct wire_path path = path_of(qp);

	if (unlikely(push.now < wire->waiting_since_ns)) { /* the peer's RNR timer runs */
		store_relaxed(&requester->deadline_ns, wire->waiting_since_ns);
		return STEP_STALLED;
	}
	if (unlikely(!flight_expire(agent, qp, push.now))) {
		blame_silence(agent, qp);
		return send_fail(agent, function, qp, &work.wqe, IBV_WC_RETRY_EXC_ERR, 0) ? STEP_DONE
											  : STEP_STALLED;
	}
	wire->cursor = push.cursor = current_cursor(qp);
	push.window = flight_window(qp);
	sender_open_qp(&push.sender, agent, qp, &path, request_outlet(qp), false);
	if (!unacknowledged(wire))
		requests_ack_ahead(&push.sender, qp);
	return push_all(&push);
}
