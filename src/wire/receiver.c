#include "wire/receiver.h"

#include "device/datagram.h"
#include "device/direct.h"
#include "device/grh.h"
#include "device/requester.h"
#include "fabric/gids.h"
#include "wire/answers.h"
#include "wire/capture.h"
#include "wire/management.h"
#include "wire/owed_ack.h"
#include "wire/requests.h"

_Static_assert(sizeof(((struct agent *)0)->incoming) >= BURST_BUFFER_BYTES, "room for a burst");

enum role { ROLE_NONE, ROLE_REQUESTER, ROLE_RESPONDER };

/* One burst. A QP's end stays locked for as long as the packets are for it. */
struct reception {
	struct arrival arrival;
	const struct function *own;
	enum role role;
	struct responding responding;
};

static void leave_qp(struct reception *reception)
{
	const struct arrival *arrival = &reception->arrival;

	if (reception->role == ROLE_RESPONDER) {
		requests_close(&reception->responding, arrival->home == reception->own);
		shared_unlock(&arrival->qp->wire.responder_lock);
	} else if (reception->role == ROLE_REQUESTER) {
		requester_resume(arrival->agent, arrival->home, arrival->qp);
	}
	reception->role = ROLE_NONE;
	agent_leave(arrival->agent);
}

static bool find_qp(struct arrival *arrival, uint32_t qpn)
{
	uint32_t index;

	arrival->qpn = qpn;
	arrival->home = function_by_number(NUMBER_QP, qpn, &index);
	arrival->qp = arrival->home ? qp_at(arrival->home, index) : NULL;
	arrival->resets = arrival->qp ? load_acquire(&arrival->qp->resets) : 0;
	return arrival->qp;
}

/* The lock comes before the claim: whoever changes the QP holds it, and waits for claims. */
static bool enter_qp(struct reception *reception, const struct packet *packet)
{
	struct arrival *arrival = &reception->arrival;
	enum role role = packet_is_response(packet) ? ROLE_REQUESTER : ROLE_RESPONDER;
	enum side side = role == ROLE_REQUESTER ? SIDE_LOCAL : SIDE_REMOTE;

	if (reception->role == role && arrival->qpn == packet->qpn)
		return arrival_begin(arrival, side, packet);
	leave_qp(reception);
	if (!find_qp(arrival, packet->qpn))
		return false;

	struct qp_context *qp = arrival->qp;
	shared_lock *lock = role == ROLE_REQUESTER ? &qp->requester.lock : &qp->wire.responder_lock;

	if (!load_acquire(&qp->slot.live) || !arrival_lock(arrival, lock))
		return false;
	if (!arrival_begin(arrival, side, packet) ||
	    (role == ROLE_REQUESTER ? !qp->on_wire : qp->type == IBV_QPT_XRC_SEND)) {
		shared_unlock(lock);
		return false;
	}
	if (role == ROLE_RESPONDER)
		requests_open(&reception->responding, arrival);
	reception->role = role;
	return true;
}

static void take_datagram(struct agent *agent, const struct envelope *envelope, const struct packet *packet)
{
	const struct wire_path *path = &envelope->path;
	bool from_network = envelope->outlet == OUTLET_NETWORK;
	uint32_t immediate_bytes = packet->kind == OP_SEND_IMM ? sizeof(packet->immediate) : 0;
	uint32_t next_member = 0;
	uint8_t grh[GRH_BYTES];
	struct patience patience = {0};
	struct datagram datagram = {.dgid = &path->destination,
				    .qpn = packet->qpn,
				    .qkey = packet->qkey,
				    .sender = from_network ? 0 : packet->source_qpn,
				    .skips_sender = envelope->skips_sender,
				    .from_network = from_network,
				    .next_member = &next_member};
	enum verdict verdict;

	grh_build(grh, &path->source, &path->destination, &path->route,
		  packet->payload_bytes + immediate_bytes);

	struct request request = {.opcode = packet->kind,
				  .solicited = packet->solicited,
				  .is_last = true,
				  .length = GRH_BYTES + packet->payload_bytes,
				  .immediate = htobe32(packet->immediate),
				  .source = datagram_source(grh, packet->source_qpn),
				  .grh = grh,
				  .payload = plain_buffer(packet->payload, packet->payload_bytes)};

	do {
		agent_begin_anywhere(agent);
		verdict = datagram_deliver(agent, &datagram, &request);
		agent_leave(agent);
	} while (verdict == VERDICT_STALE || (verdict == VERDICT_BUSY && patience_wait(&patience, 0)));
}

static void dispatch(struct reception *reception, struct packet *packet)
{
	const struct arrival *arrival = &reception->arrival;

	if (packet->service == SERVICE_UD) {
		leave_qp(reception);
		if (packet->qpn == MANAGEMENT_QPN)
			management_forward(arrival->envelope, packet);
		else
			take_datagram(arrival->agent, arrival->envelope, packet);
	} else if (!enter_qp(reception, packet)) {
		agent_count(arrival->agent, COUNT_PACKETS_IGNORED, packet->count);
	} else if (reception->role == ROLE_RESPONDER) {
		request_take(&reception->responding, packet);
	} else {
		answer_take(arrival, packet);
	}
}

/* `run` waits for the packets that carry on its message. An ACK rides behind a reply only because it is
 * shorter, and is taken first. */
static void take_packet(struct reception *reception, struct packet *run, struct packet *next)
{
	if (run->count && packet_merge(run, next))
		return;
	if (run->count && !packet_is_response(run) && next->kind == KIND_ACK) {
		dispatch(reception, next);
		return;
	}
	if (run->count)
		dispatch(reception, run);
	*run = *next;
}

static COLD void record(const struct envelope *envelope, const struct frame *frame, uint32_t qpn,
			const uint8_t *bytes, size_t length)
{
	struct arrival owner;

	if (qpn == MANAGEMENT_QPN || qpn == MULTICAST_QPN)
		capture_everywhere(envelope->capture_id, frame, bytes, length);
	else if (find_qp(&owner, qpn))
		capture_packet(profile_of(owner.qp->wire.profile), envelope->capture_id, frame, bytes,
			       length);
}

static void take_burst(struct agent *agent, const struct function *own, const struct burst *burst)
{
	const struct envelope *envelope = &burst->envelope;
	struct frame frame = {&envelope->path, envelope->source_port, 0};
	struct reception reception = {.arrival = {.agent = agent, .envelope = envelope}, .own = own};
	struct packet run = {0}, next;
	uint32_t at = 0;

	do {
		uint32_t length = MIN(burst->length - at, MAX(envelope->packet_bytes, (uint32_t)BTH_BYTES));
		uint8_t *bytes = burst->bytes + at;
		bool parsed = packet_parse(bytes, length, &next);
		bool intact = parsed && icrc_check(&frame, bytes, length);

		agent_count(agent, intact ? COUNT_PACKETS_RECEIVED : COUNT_PACKETS_MALFORMED, 1);
		if (parsed && unlikely(load_relaxed(&wire_port()->has_captures)))
			record(envelope, &frame, next.qpn, bytes, length);
		if (intact)
			take_packet(&reception, &run, &next);
		at += length;
		frame.id++;
	} while (at < burst->length);
	if (run.count)
		dispatch(&reception, &run);
	leave_qp(&reception);
}

static bool serve(struct agent *agent, const struct function *own, enum outlet outlet)
{
	struct burst burst = {.bytes = agent->incoming};

	if (!port_receive(outlet, &burst))
		return false;
	if (!load_relaxed(&directory->port_down))
		take_burst(agent, own, &burst);
	return true;
}

/* A request waits until no response does, so the responses to one burst always find room. */
static bool serve_loop(struct agent *agent, const struct function *own)
{
	atomic_bool *has_packets = &wire_port()->loop_has_packets;

	if (!load_relaxed(has_packets) || !atomic_exchange(has_packets, false))
		return false;

	bool served = serve(agent, own, OUTLET_LOOP_RESPONSES) || serve(agent, own, OUTLET_LOOP_REQUESTS);

	if (served)
		store_relaxed(has_packets, true);
	return served;
}

bool receiver_step(struct agent *agent, const struct function *own, bool networked)
{
	owed_ack_settle(agent);

	bool served = serve_loop(agent, own);

	return (networked && serve(agent, own, OUTLET_NETWORK)) || served;
}

void receiver_release(const struct agent *agent)
{
	revocable_unlock(&wire_port()->receiver, agent);
}
