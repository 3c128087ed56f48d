#include "wire/answers.h"

#include "device/reason.h"
#include "device/responder.h"
#include "wire/flight.h"
#include "wire/reliable.h"
#include "wire/segments.h"

/* A WQE in flight. */
struct place {
	uint32_t wqe;
	uint32_t first_psn;
};

/* Takes all packets before `psn` as arrived, and finds the WQE that holds it. False if one of them has had no
 * response of its own, which is lost then. */
static bool acknowledge_before(const struct arrival *arrival, uint32_t psn, struct place *place)
{
	struct qp_context *qp = arrival->qp;
	struct wire_requester *wire = &qp->wire.requester;
	uint32_t reached = wire->acknowledged;

	*place = (struct place){qp->requester.done, wire->oldest_psn[qp->requester.done % 2]};
	for (unsigned walked = 0; place->first_psn != psn && walked < MAX_WQES; walked++) {
		struct send_wqe wqe;

		send_wqe_copy(arrival->home, qp, place->wqe, &wqe);

		uint32_t count = psn_count(&wqe, qp->mtu_shift);
		uint32_t wanted = MIN(psn - place->first_psn, count);

		if (reached - place->first_psn < wanted) {
			if (awaits_response((uint8_t)wqe.head))
				break;
			reached = place->first_psn + wanted;
		}
		if (wanted < count)
			break;
		*place = (struct place){place->wqe + 1, place->first_psn + count};
	}
	if (reached != wire->acknowledged)
		flight_advance(qp, reached);
	return reached == psn;
}

static void note_gap(struct qp_context *qp, const struct packet *packet)
{
	struct wire_requester *wire = &qp->wire.requester;

	if (starts_new_pass(&wire->stray_psn, packet) || !wire->rewinds)
		flight_note_loss(qp);
}

static void take_nak(struct qp_context *qp, const struct packet *packet, bool after_gap)
{
	struct wire_requester *wire = &qp->wire.requester;

	if ((packet->syndrome & ~SYNDROME_CODE_MASK) == SYNDROME_RNR) {
		if (after_gap)
			note_gap(qp, packet);
		else if (wire->has_cursor)
			wire->verdict = VERDICT_RNR;
		wire->rnr_timer = packet->syndrome & SYNDROME_CODE_MASK;
	} else if (packet->syndrome == NAK_SEQUENCE) {
		flight_note_loss(qp);
	} else if (packet->syndrome == NAK_INVALID_REQUEST) {
		wire->verdict = VERDICT_INVALID_REQUEST;
	} else if (packet->syndrome == NAK_ACCESS_ERROR) {
		wire->verdict = VERDICT_ACCESS_ERROR;
	} else if (packet->syndrome == NAK_OPERATION_ERROR) {
		wire->verdict = VERDICT_OPERATION_ERROR;
	}
}

/* Whether this is the response that the WQE needs, `index` packets into it. */
static bool matches(const struct qp_context *qp, const struct send_work *work, const struct packet *packet,
		    uint32_t index)
{
	uint32_t length = work->request.opcode == OP_READ ? work->wqe.length : 0;
	uint64_t rest = length - shift_up(index, qp->mtu_shift);

	if (work->info->traits & IS_ATOMIC)
		return packet->kind == KIND_ATOMIC_ACK;
	return packet->kind == KIND_READ_RESPONSE && awaits_response(work->request.opcode) &&
	       packet->count <= packet_count(rest, qp->mtu_shift) &&
	       packet->payload_bytes == MIN(rest, shift_up(packet->count, qp->mtu_shift));
}

/* VERDICT_NO_RESPONSE for a packet that is none. */
static enum verdict store_response(const struct arrival *arrival, struct packet *packet, uint32_t wqe,
				   uint32_t index, struct send_work *work)
{
	struct qp_context *qp = arrival->qp;
	struct buffer from = packet->kind == KIND_ATOMIC_ACK
				     ? plain_buffer(&packet->original, sizeof(packet->original))
				     : plain_buffer(packet->payload, packet->payload_bytes);
	struct transfer transfer = {&work->request.payload, &from, shift_up(index, qp->mtu_shift), 0,
				    (uint32_t)from.length};
	uint32_t moved = 0;

	if (send_wqe_fetch(arrival->agent, arrival->home, qp, wqe, work))
		return agent_is_current(arrival->agent) ? VERDICT_PAYLOAD_FAULT : VERDICT_STALE;
	if (!matches(qp, work, packet, index))
		return VERDICT_NO_RESPONSE;
	return verdict_of_transfer(transfer_run(arrival->agent, &transfer, &moved), true);
}

static void take_response(const struct arrival *arrival, struct packet *packet, struct place place)
{
	struct qp_context *qp = arrival->qp;
	struct wire_requester *wire = &qp->wire.requester;
	uint32_t index = wire->acknowledged - place.first_psn, end = index + packet->count;
	struct send_work work;
	enum verdict verdict;

	while ((verdict = store_response(arrival, packet, place.wqe, index, &work)) == VERDICT_STALE)
		if (!arrival_begin(arrival, SIDE_LOCAL, packet))
			return;
	if (verdict == VERDICT_PAYLOAD_FAULT) {
		wire->reason = reason_store(arrival->home, arrival->agent);
		wire->verdict = verdict;
	}
	if (verdict)
		return;
	if (wire->cursor.fetches && (end % read_part(qp) == 0 || end == psn_count(&work.wqe, qp->mtu_shift)))
		wire->cursor.fetches--;
	flight_advance(qp, wire->acknowledged + packet->count);
}

static bool is_plain_ack(const struct packet *packet)
{
	return packet->kind == KIND_ACK && packet->syndrome <= ACK_WITHOUT_CREDITS;
}

/* For an answer to nothing that is in flight. */
static void note_stale(struct wire_requester *wire, const struct packet *packet)
{
	if (wire->has_answered && psn_distance(packet->psn, wire->acknowledged) < 0)
		flight_note_backlog(wire);
	else if (!wire->has_answered && (is_plain_ack(packet) || packet->syndrome == NAK_SEQUENCE))
		wire->peer_expects = psn_wrap(packet->psn + is_plain_ack(packet)) + 1;
}

void answer_take(const struct arrival *arrival, struct packet *packet)
{
	struct qp_context *qp = arrival->qp;
	struct wire_requester *wire = &qp->wire.requester;
	int32_t ahead = psn_distance(packet->psn, wire->acknowledged);
	bool is_ack = is_plain_ack(packet);
	struct place place;

	if (ahead < 0 && (uint32_t)-ahead < packet->count) {
		packet_skip(packet, (uint32_t)-ahead);
		ahead = 0;
	}
	if (ahead < 0 || (uint32_t)ahead + packet->count > unacknowledged(wire) ||
	    wire->verdict > VERDICT_RNR) {
		note_stale(wire, packet);
		return;
	}
	wire->has_answered = true;

	bool in_order = acknowledge_before(arrival, wire->acknowledged + (uint32_t)ahead + is_ack, &place);

	if (packet->kind == KIND_ACK && !is_ack)
		take_nak(qp, packet, !in_order);
	else if (!in_order)
		note_gap(qp, packet);
	else if (!is_ack)
		take_response(arrival, packet, place);
}
