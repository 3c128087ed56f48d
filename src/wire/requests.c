#include "wire/requests.h"

#include "base/units.h"
#include "device/responder.h"
#include "wire/blame.h"
#include "wire/owed_ack.h"
#include "wire/segments.h"

#include <errno.h>

static uint32_t expected_psn(const struct qp_context *qp)
{
	return load_relaxed(&qp->responder.psn);
}

void requests_open(struct responding *responding, const struct arrival *arrival)
{
	struct wire_path path = path_of(arrival->qp);
	enum outlet outlet =
		arrival->envelope->outlet == OUTLET_NETWORK ? OUTLET_NETWORK : OUTLET_LOOP_RESPONSES;

	responding->arrival = arrival;
	responding->owes_ack = false;
	sender_open_qp(&responding->sender, arrival->agent, arrival->qp, &path, outlet, true);
}

static struct packet reply_to(const struct qp_context *qp, unsigned kind, uint32_t psn, unsigned syndrome)
{
	return (struct packet){.service = service_of(qp->type),
			       .kind = kind,
			       .is_first = true,
			       .is_last = true,
			       .qpn = qp->dest_qpn,
			       .psn = psn,
			       .syndrome = syndrome,
			       .msn = qp->wire.responder.msn};
}

/* A response that finds no room is lost, and is asked for again. */
static void send_reply(struct responding *responding, const struct packet *reply)
{
	struct sender *sender = &responding->sender;

	if (!sender_fits(sender, reply) && sender_flush(sender) == EAGAIN &&
	    sender->burst.envelope.outlet == OUTLET_NETWORK)
		port_await_room();
	sender_add(sender, reply);
}

/* A NAK acknowledges all that came before it. */
static void send_nak(struct responding *responding, uint32_t psn, unsigned syndrome)
{
	struct packet nak = reply_to(responding->arrival->qp, KIND_ACK, psn, syndrome);

	send_reply(responding, &nak);
	responding->owes_ack &= psn != expected_psn(responding->arrival->qp);
}

static struct packet current_ack(const struct qp_context *qp)
{
	return reply_to(qp, KIND_ACK, expected_psn(qp) - 1, ACK_WITHOUT_CREDITS);
}

void requests_close(struct responding *responding, bool may_defer)
{
	struct qp_context *qp = responding->arrival->qp;
	struct sender *sender = &responding->sender;
	struct packet ack = current_ack(qp);

	may_defer &= load_relaxed(&qp->wire.responder.is_delivering);
	if (responding->owes_ack && !(may_defer && owed_ack_defer(sender, qp, &ack)))
		send_reply(responding, &ack);
	sender_flush(sender);
	store_relaxed(&qp->wire.responder.is_delivering, false);
}

void requests_ack_ahead(struct sender *sender, const struct qp_context *qp)
{
	struct packet ack;

	if (likely(!load_relaxed(&qp->wire.responder.is_delivering)))
		return;
	ack = current_ack(qp);
	sender_add(sender, &ack);
}

/* Asks the engine until it gives an answer that stands. VERDICT_NO_RESPONSE if the QP has changed. */
static enum verdict carry_out(const struct arrival *arrival, const struct packet *packet,
			      struct request *request)
{
	struct patience patience = {0};

	for (;;) {
		enum verdict verdict = respond(arrival->agent, arrival->home, arrival->qp, request);

		if (verdict != VERDICT_STALE && verdict != VERDICT_BUSY)
			return verdict;
		agent_leave(arrival->agent);
		if (verdict == VERDICT_BUSY && !patience_wait(&patience, 0))
			return verdict;
		if (!arrival_begin(arrival, SIDE_REMOTE, packet))
			return VERDICT_NO_RESPONSE;
	}
}

static struct request request_of(const struct qp_context *qp, const struct packet *packet)
{
	bool is_atomic = opcode_table[packet->kind].traits & IS_ATOMIC;
	uint32_t flush =
		(packet->flush & FLUSH_TYPE_MASK) | (packet->flush & ~FLUSH_TYPE_MASK ? FLUSH_WHOLE_MR : 0);

	return (struct request){
		.opcode = packet->kind,
		.solicited = packet->solicited,
		.is_last = packet->is_last,
		.length = is_atomic ? sizeof(uint64_t) : packet->length,
		.immediate = opcode_table[packet->kind].traits & HAS_IMMEDIATE ? htobe32(packet->immediate)
									       : packet->immediate | flush,
		.source = qp->dest_qpn,
		.next_psn = psn_wrap(packet->psn + packet->count),
		.xrc_srqn = packet->srqn,
		.rkey = packet->rkey,
		.address = packet->address,
		.swap_or_add = packet->swap_or_add,
		.compare = packet->compare,
		.payload = plain_buffer(packet->payload, packet->payload_bytes),
	};
}

/* agent->cause says what is wrong with the packet. */
static COLD enum verdict refuse_packet(const struct arrival *arrival, const struct packet *packet,
				       const struct request *request)
{
	enum verdict verdict;

	while ((verdict = responder_refuse(arrival->agent, arrival->home, arrival->qp, request,
					   VERDICT_INVALID_REQUEST)) == VERDICT_STALE)
		if (!arrival_begin(arrival, SIDE_REMOTE, packet))
			return VERDICT_NO_RESPONSE;
	return verdict;
}

/* The engine moves the expected PSN when it has carried a piece out, so that alone says how far a message has
 * got, whoever dies when. */
static bool message_is_open(const struct qp_context *qp)
{
	const struct wire_responder *wire = &qp->wire.responder;

	return wire->has_message && expected_psn(qp) != wire->first_psn && expected_psn(qp) != wire->end_psn;
}

static void open_message(struct wire_responder *wire, const struct packet *packet)
{
	wire->has_message = false;
	fence_stores();
	wire->opcode = leading_kind(packet->kind);
	wire->first_psn = wire->end_psn = packet->psn;
	wire->address = packet->address;
	wire->rkey = packet->rkey;
	wire->length = packet->length;
	fence_stores();
	wire->has_message = true;
}

/* Places a send's or a write's packets in their message. Blames. */
static bool fit_into_message(struct agent *agent, struct qp_context *qp, const struct packet *packet,
			     struct request *request)
{
	struct wire_responder *wire = &qp->wire.responder;
	uint64_t offset = shift_up(psn_wrap(packet->psn - wire->first_psn), qp->mtu_shift);
	uint64_t end = offset + packet->payload_bytes;
	bool is_send = wire->opcode == OP_SEND;

	request->offset = (uint32_t)offset;
	request->length = is_send ? (uint32_t)end : wire->length;
	request->address = wire->address;
	request->rkey = wire->rkey;
	if (!packet_fits_mtu(packet, (uint32_t)bit(qp->mtu_shift)))
		return because(agent, false, "is cut for a path MTU of %u bytes, but peer QP %#x has %u",
			       (unsigned)bit(log2_up(packet->step_bytes)), qp->qpn,
			       (unsigned)bit(qp->mtu_shift));
	if (end > MAX_MESSAGE_BYTES ||
	    (packet->is_last ? end != request->length : !is_send && end >= wire->length) ||
	    (packet->kind == OP_ATOMIC_WRITE && end != sizeof(uint64_t)))
		return because(agent, false, "has packets that do not add up to its length");
	if (packet->is_last)
		wire->end_psn = request->next_psn;
	return true;
}

static enum verdict take_data(struct responding *responding, const struct packet *packet)
{
	const struct arrival *arrival = responding->arrival;
	struct qp_context *qp = arrival->qp;
	struct request request = request_of(qp, packet);

	if (packet->is_first)
		open_message(&qp->wire.responder, packet);
	if (!fit_into_message(arrival->agent, qp, packet, &request))
		return refuse_packet(arrival, packet, &request);
	if (packet->is_last && opcode_table[packet->kind].traits & TAKES_RECEIVE)
		store_relaxed(&qp->wire.responder.is_delivering, true);

	enum verdict verdict = carry_out(arrival, packet, &request);

	if (!verdict && packet->is_last)
		qp->wire.responder.has_message = false;
	return verdict;
}

/* A duplicate is read afresh, and leaves the expected PSN alone. */
static enum verdict serve_read(struct responding *responding, const struct packet *packet, bool duplicate)
{
	const struct arrival *arrival = responding->arrival;
	const struct qp_context *qp = arrival->qp;
	uint32_t mtu = (uint32_t)MIN(bit(qp->mtu_shift), DEVICE_MTU);
	struct request request = request_of(qp, packet);
	struct packet reply = reply_to(qp, KIND_READ_RESPONSE, packet->psn, ACK_WITHOUT_CREDITS);
	uint8_t *stage = (uint8_t *)arrival->agent->stage;

	request.next_psn = duplicate ? expected_psn(qp)
				     : psn_wrap(packet->psn + packet_count(packet->length, qp->mtu_shift));
	request.is_duplicate = duplicate;
	reply.msn += !duplicate;
	do {
		uint32_t bytes = MIN(packet->length - request.offset, (uint32_t)STAGE_BYTES), at = 0;

		request.payload = plain_buffer(stage, bytes);
		request.moved = 0;

		enum verdict verdict = carry_out(arrival, packet, &request);

		if (verdict)
			return verdict;
		do {
			reply.payload = stage + at;
			reply.payload_bytes = MIN(bytes - at, mtu);
			at += reply.payload_bytes;
			reply.is_last = request.offset + at == packet->length;
			send_reply(responding, &reply);
			reply.is_first = false;
			reply.psn++;
		} while (at < bytes);
		request.offset += bytes;
	} while (!reply.is_last);
	return VERDICT_DONE;
}

static struct atomic_result *atomic_results(const struct arrival *arrival)
{
	uint64_t address = align_down(arrival->qp->wire.atomic_results, 8);

	return address ? function_at(arrival->home, address, ATOMIC_RESULTS_BYTES) : NULL;
}

static void answer_atomic(struct responding *responding, const struct atomic_result *result, bool duplicate)
{
	struct packet reply =
		reply_to(responding->arrival->qp, KIND_ATOMIC_ACK, result->psn, ACK_WITHOUT_CREDITS);

	reply.msn += !duplicate;
	reply.original = result->original;
	send_reply(responding, &reply);
}

static enum verdict serve_atomic(struct responding *responding, const struct packet *packet)
{
	const struct arrival *arrival = responding->arrival;
	struct request request = request_of(arrival->qp, packet);
	enum verdict verdict = carry_out(arrival, packet, &request);
	struct atomic_result result = {request.original, packet->psn, true},
			     *results = atomic_results(arrival);

	if (verdict)
		return verdict;
	if (results)
		results[arrival->qp->wire.responder.atomics_done++ % MAX_READ_DEPTH] = result;
	answer_atomic(responding, &result, false);
	return VERDICT_DONE;
}

/* The newest first, as a PSN comes round again. */
static void repeat_atomic(struct responding *responding, const struct packet *packet)
{
	const struct atomic_result *results = atomic_results(responding->arrival);
	uint32_t done = responding->arrival->qp->wire.responder.atomics_done;

	for (uint32_t age = 1; results && age <= MIN(done, (uint32_t)MAX_READ_DEPTH); age++) {
		struct atomic_result result = results[(done - age) % MAX_READ_DEPTH];

		if (result.valid && result.psn == packet->psn) {
			answer_atomic(responding, &result, true);
			return;
		}
	}
}

/* For a flush or an atomic write. */
static void answer_empty(struct responding *responding, const struct packet *packet)
{
	struct packet reply =
		reply_to(responding->arrival->qp, KIND_READ_RESPONSE, packet->psn, ACK_WITHOUT_CREDITS);

	send_reply(responding, &reply);
}

/* The network may bring a copy after the read is done and its MR gone. Its requester then ignores the NAK. */
static void repeat_read(struct responding *responding, const struct packet *packet)
{
	const struct qp_context *qp = responding->arrival->qp;

	if (packet_count(packet->length, qp->mtu_shift) <= psn_wrap(expected_psn(qp) - packet->psn) &&
	    serve_read(responding, packet, true) == VERDICT_ACCESS_ERROR)
		send_nak(responding, packet->psn, NAK_ACCESS_ERROR);
}

static COLD void take_duplicate(struct responding *responding, const struct packet *packet)
{
	if (packet->kind == OP_READ)
		repeat_read(responding, packet);
	else if (opcode_table[packet->kind].traits & IS_ATOMIC)
		repeat_atomic(responding, packet);
	else if (awaits_response(packet->kind))
		answer_empty(responding, packet);
	else
		responding->owes_ack = true;
}

/* One NAK for a gap, and another each time that the requester goes back and still does not fill it. */
static COLD void report_gap(struct responding *responding, const struct packet *packet)
{
	struct qp_context *qp = responding->arrival->qp;
	struct wire_responder *wire = &qp->wire.responder;

	if (starts_new_pass(&wire->stray_psn, packet) || !wire->has_gap)
		send_nak(responding, expected_psn(qp), NAK_SEQUENCE);
	wire->has_gap = true;
}

static enum verdict take_in_sequence(struct responding *responding, const struct packet *packet)
{
	const struct arrival *arrival = responding->arrival;
	struct qp_context *qp = arrival->qp;
	struct request request;

	if (message_is_open(qp) ? packet->is_first || leading_kind(packet->kind) != qp->wire.responder.opcode
				: !packet->is_first) {
		request = request_of(qp, packet);
		agent_blame(arrival->agent, "has a packet, with PSN %u, that %s", packet->psn,
			    packet->is_first ? "interrupts another message" : "carries on no such message");
		return refuse_packet(arrival, packet, &request);
	}
	if (packet->kind == OP_READ)
		return serve_read(responding, packet, false);
	if (opcode_table[packet->kind].traits & IS_ATOMIC)
		return serve_atomic(responding, packet);
	if (packet->kind != OP_FLUSH)
		return take_data(responding, packet);
	request = request_of(qp, packet);
	return carry_out(arrival, packet, &request);
}

/* With no NAK, the requester's timer brings the packet again. */
static COLD void decline(struct responding *responding, const struct packet *packet, enum verdict verdict)
{
	static const uint8_t syndromes[VERDICT_PAYLOAD_FAULT + 1] = {
		[VERDICT_INVALID_REQUEST] = NAK_INVALID_REQUEST,
		[VERDICT_ACCESS_ERROR] = NAK_ACCESS_ERROR,
		[VERDICT_OPERATION_ERROR] = NAK_OPERATION_ERROR,
	};
	const struct arrival *arrival = responding->arrival;
	struct qp_context *qp = arrival->qp;

	qp->wire.responder.has_gap = true;
	qp->wire.responder.stray_psn = packet->psn + packet->count;
	if (verdict == VERDICT_RNR)
		send_nak(responding, packet->psn,
			 SYNDROME_RNR | (qp->attr.min_rnr_timer & SYNDROME_CODE_MASK));
	if (!syndromes[verdict])
		return;
	if (arrival->envelope->outlet != OUTLET_NETWORK)
		blame_for_peer(arrival->agent, qp);
	send_nak(responding, packet->psn, syndromes[verdict]);
}

static void take_reliable(struct responding *responding, struct packet *packet)
{
	struct qp_context *qp = responding->arrival->qp;
	int32_t ahead = psn_distance(packet->psn, expected_psn(qp));

	if (unlikely(ahead > 0)) {
		report_gap(responding, packet);
		return;
	}
	if (unlikely(ahead < 0)) {
		take_duplicate(responding, packet);
		if ((uint32_t)-ahead >= packet->count)
			return;
		packet_skip(packet, (uint32_t)-ahead);
	}
	responder_note_traffic(responding->arrival->home, qp);

	enum verdict verdict = take_in_sequence(responding, packet);

	if (unlikely(verdict)) {
		decline(responding, packet, verdict);
		return;
	}
	qp->wire.responder.has_gap = false;
	qp->wire.responder.msn += packet->is_last;
	if (packet->kind == OP_FLUSH || packet->kind == OP_ATOMIC_WRITE)
		answer_empty(responding, packet);
	responding->owes_ack = !awaits_response(packet->kind) && (responding->owes_ack || packet->wants_ack);
}

/* Any first packet starts afresh. A message that misses one is dropped, and its receive is used again. */
static void take_unreliable(struct responding *responding, const struct packet *packet)
{
	const struct arrival *arrival = responding->arrival;
	struct qp_context *qp = arrival->qp;
	struct wire_responder *wire = &qp->wire.responder;
	bool carries_on = message_is_open(qp) && packet->psn == expected_psn(qp) &&
			  leading_kind(packet->kind) == wire->opcode;

	responder_note_traffic(arrival->home, qp);
	if (packet->is_first ? !take_data(responding, packet) : carries_on && !take_data(responding, packet))
		return;
	agent_count(arrival->agent, COUNT_DROPS, wire->has_message);
	wire->has_message = false;
}

void request_take(struct responding *responding, struct packet *packet)
{
	if (packet->service == SERVICE_UC)
		take_unreliable(responding, packet);
	else
		take_reliable(responding, packet);
}
