#include "wire/sender.h"

#include "base/sys.h"
#include "device/transfer.h"
#include "wire/capture.h"

#include <errno.h>

_Static_assert(sizeof(((struct agent *)0)->outgoing) >= BURST_BUFFER_BYTES, "room for a burst");

/* How much later than its place an overtaken packet goes. */
enum { REORDER_NS = 200 * NS_PER_US };

enum fault { FAULT_LOSS, FAULT_REORDER, FAULT_DUPLICATE, FAULT_CORRUPT, FAULTS };

void sender_open(struct sender *sender, struct agent *agent, const struct wire_profile *profile,
		 const struct wire_path *path, enum outlet outlet)
{
	*sender = (struct sender){
		.agent = agent,
		.profile = profile,
		.burst = {.envelope = {.path = *path,
				       .source_port = ROCE_PORT,
				       .outlet = outlet,
				       .capture_id = profile->capture_id},
			  .bytes = agent->outgoing},
	};
}

void sender_open_qp(struct sender *sender, struct agent *agent, struct qp_context *qp,
		    const struct wire_path *path, enum outlet outlet, bool responses)
{
	sender_open(sender, agent, profile_of(qp->wire.profile), path, outlet);
	if (unlikely(has_packet_faults(&sender->profile->faults))) {
		sender->packets_sent = &qp->wire.packets_sent[responses];
		sender->stream = 2 * (uint64_t)qp->index + responses;
	}
}

bool sender_fits(const struct sender *sender, const struct packet *packet)
{
	const struct burst *burst = &sender->burst;

	if (!sender->count)
		return true;

	uint32_t bytes = packet_bytes(packet);

	return bytes <= burst->envelope.packet_bytes &&
	       burst->length == sender->count * burst->envelope.packet_bytes &&
	       burst->length + bytes <= BURST_MAX_BYTES && sender->count < BURST_MAX_PACKETS &&
	       sender->profile->gso && !load_relaxed(&wire_port()->gso_refused);
}

uint8_t *sender_begin(struct sender *sender, const struct packet *packet)
{
	uint8_t *start = sender->burst.bytes + sender->burst.length;
	uint8_t *payload = packet_write(packet, start);

	sender->added_bytes = (uint32_t)(payload - start + align_up(packet->payload_bytes, 4) + ICRC_BYTES);
	return payload;
}

static struct frame frame_at(const struct burst *burst, uint32_t index)
{
	return (struct frame){&burst->envelope.path, burst->envelope.source_port, (uint16_t)index};
}

/* The record comes first, so that no answer is ever ahead of it in the file. */
static int send_burst(const struct sender *sender, struct burst *burst, uint32_t count, uint64_t delay_ns)
{
	uint32_t step = burst->envelope.packet_bytes;

	for (uint32_t i = 0; unlikely(sender->profile->capture) && i < count; i++) {
		struct frame frame = frame_at(burst, i);

		capture_packet(sender->profile, 0, &frame, burst->bytes + (size_t)i * step,
			       MIN(step, burst->length - i * step));
	}
	burst->envelope.due_ns = delay_ns ? now_ns() + delay_ns : 0;

	int error = port_send(burst);

	if (!error)
		agent_count(sender->agent, COUNT_PACKETS_SENT, count);
	return error;
}

/* Sends the packet that is being added by itself, and by way of the daemon. */
static void send_late(const struct sender *sender, uint64_t extra_delay_ns)
{
	struct burst alone = {sender->burst.envelope, sender->burst.bytes + sender->burst.length,
			      sender->added_bytes};
	struct frame frame = frame_at(&alone, 0);

	alone.envelope.packet_bytes = alone.length;
	icrc_seal(&frame, alone.bytes, alone.length);
	send_burst(sender, &alone, 1, sender->profile->faults.delay_ns + extra_delay_ns);
}

/* Depends on nothing but the seed, the stream, the packet's number in it, and the fault. */
static bool strikes(const struct sender *sender, enum fault fault, uint32_t chance)
{
	uint64_t stream = mix_bits(mix_bits(sender->profile->faults.seed) + sender->stream);

	return mix_bits(stream + (uint64_t)*sender->packets_sent * FAULTS + fault) % CERTAINTY < chance;
}

/* False if the packet does not stay in the burst. */
static COLD bool suffer_faults(const struct sender *sender, bool *corrupt)
{
	const struct packet_faults *faults = &sender->profile->faults;

	++*sender->packets_sent;
	if (strikes(sender, FAULT_LOSS, faults->loss))
		return false;
	*corrupt = strikes(sender, FAULT_CORRUPT, faults->corrupt);
	if (*corrupt)
		return true;
	if (strikes(sender, FAULT_DUPLICATE, faults->duplicate))
		send_late(sender, 1);
	if (!strikes(sender, FAULT_REORDER, faults->reorder))
		return true;
	send_late(sender, REORDER_NS);
	return false;
}

void sender_commit(struct sender *sender)
{
	struct burst *burst = &sender->burst;
	struct frame frame = frame_at(burst, sender->count);
	bool corrupt = false;

	if (unlikely(sender->packets_sent) && !suffer_faults(sender, &corrupt))
		return;
	icrc_seal(&frame, burst->bytes + burst->length, sender->added_bytes);
	if (!sender->count++)
		burst->envelope.packet_bytes = sender->added_bytes;
	burst->length += sender->added_bytes;
	/* The ICRC itself takes the damage, so that the rare error that passes for an IPv4 ID harms nothing.
	 */
	burst->bytes[burst->length - 1] ^= corrupt;
}

void sender_add(struct sender *sender, const struct packet *packet)
{
	copy_bytes(sender_begin(sender, packet), packet->payload, packet->payload_bytes);
	sender_commit(sender);
}

int sender_flush(struct sender *sender)
{
	int error =
		sender->count && !load_relaxed(&directory->port_down)
			? send_burst(sender, &sender->burst, sender->count, sender->profile->faults.delay_ns)
			: 0;

	sender->count = sender->burst.length = 0;
	return error;
}
